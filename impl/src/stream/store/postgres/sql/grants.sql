-- Whoever runs a migration, what it adds goes to the owner of `streams`, and each role gets the rights that it has there.
DECLARE
    streams pg_class := (SELECT c FROM pg_class c WHERE oid = 'plimsoll.streams'::regclass);
    added regclass[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = streams.relnamespace AND relkind IN ('r', 'v')
                                                         AND oid <> ALL (older_relations));
    command text;
BEGIN
    FOR command IN
        SELECT format('ALTER TABLE %s OWNER TO %s', oid::regclass, streams.relowner::regrole) FROM pg_class
        WHERE oid = ANY (added) AND relowner <> streams.relowner
        UNION ALL
        SELECT format('ALTER FUNCTION %s OWNER TO %s', oid::regprocedure, streams.relowner::regrole) FROM pg_proc
        WHERE pronamespace = streams.relnamespace AND proowner = quote_ident(current_user)::regrole
          AND proowner <> streams.relowner AND prorettype <> 'trigger'::regtype
        UNION ALL
        SELECT format('GRANT %s ON %s TO %s', privilege_type, relation, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM unnest(added) relation, aclexplode(streams.relacl)
    LOOP
        EXECUTE command;
    END LOOP;
END;
