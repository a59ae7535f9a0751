-- A role that may use `streams` gets the same rights on each table and view that a migration has added.
DECLARE
    wanted record;
BEGIN
    FOR wanted IN
        SELECT new.oid::regclass AS relation, privilege_type,
               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
        FROM pg_class streams, aclexplode(streams.relacl), pg_class new
        WHERE streams.oid = 'plimsoll.streams'::regclass AND new.relnamespace = streams.relnamespace
          AND new.relkind IN ('r', 'v') AND new.oid <> ALL (older_relations)
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s', wanted.privilege_type, wanted.relation, wanted.role);
    END LOOP;
END;
