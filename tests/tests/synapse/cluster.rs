//! One real cluster, with three persisters. It is slow to start, so one test takes it through each trouble.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;
use plimsoll_servers::{PostgresServer, RedisServer, Synapse, User};

use super::*;

struct Cluster {
    synapse: Synapse,
    postgres: PostgresServer,
    redis: RedisServer,
    shell: Shell,
    user: User,
    /// A room of each persister.
    rooms: BTreeMap<String, String>,
}

#[test]
#[cfg_attr(
    not(all(has_synapse, has_postgres, has_redis)),
    ignore = "needs PostgreSQL, Redis and PLIMSOLL_SYNAPSE"
)]
fn an_operator_finds_each_trouble_of_a_real_cluster() {
    let mut cluster = Cluster::start();
    let mut watch = cluster.watch("--record capture.log --metrics 127.0.0.1:0");
    cluster.a_paused_persister_is_named(&mut watch);
    cluster.a_restart_loses_a_message(&mut watch);
    cluster.watching_outlasts_redis(&mut watch);

    watch.signal(Signal::SIGINT);
    assert_eq!(watch.finish().0, Some(0));
    let audit = cluster.shell.run("synapse audit capture.log --json");
    let found: Vec<_> = json_lines(&audit.out).iter().map(|it| json!([it["kind"], it["writer"]])).collect();
    assert!(
        audit.code == Some(1)
            && found.contains(&json!(["stall", "p3"]))
            && found.contains(&json!(["loss", "p1"])),
        "{audit:?}"
    );
    cluster.status_names_what_stops_a_restart();
}

impl Cluster {
    fn start() -> Self {
        let (postgres, redis, shell) = (PostgresServer::start(), RedisServer::start(), Shell::new(PLIMSOLL));
        let synapse = Synapse::start(Some(&postgres), Some(&redis));
        std::fs::copy(synapse.path("homeserver.yaml"), shell.path("homeserver.yaml")).unwrap();
        let (user, mut rooms) = (synapse.user("ada"), BTreeMap::new());
        while rooms.len() < 3 {
            let room = user.create_room();
            rooms.insert(
                postgres.sql(&format!("SELECT min(instance_name) FROM events WHERE room_id = '{room}'")),
                room,
            );
        }
        Self { synapse, postgres, redis, shell, user, rooms }
    }

    /// Once it shows its first line. Its errors go to a file.
    fn watch(&self, flags: &str) -> Running {
        let arguments = format!("synapse watch homeserver.yaml {flags}");
        let mut command = self.shell.command(PLIMSOLL, arguments.trim());
        let mut watch = Running::start(command.stderr(
            std::fs::File::options().create(true).append(true).open(self.shell.path("errors")).unwrap(),
        ));
        watch.until(|line| line.contains("\"events\""));
        watch
    }

    fn sync(&self, since: Option<&str>) -> Value {
        self.user.call(
            "GET",
            &format!("sync?timeout=0{}", since.map(|token| format!("&since={token}")).unwrap_or_default()),
            Value::Null,
        )
    }

    fn a_paused_persister_is_named(&mut self, watch: &mut Running) {
        self.user.say(&self.rooms["p3"]);
        self.wait_until_heard(watch);
        self.synapse.processes.get_mut("p3").unwrap().signal(Signal::SIGSTOP);
        let hole: i64 = self.postgres.sql("SELECT nextval('events_stream_seq')").parse().unwrap();
        let since = self.sync(None)["next_batch"].as_str().unwrap().to_owned();
        self.user.say(&self.rooms["p1"]);

        let names_p3 = |line: &str| line.contains(r#""blocker":{"writer":"p3""#);
        let named: Value = serde_json::from_str(&watch.until(names_p3)).unwrap();
        assert_eq!([&named["stream"], &named["upto"]], [&json!("events"), &json!(hole - 1)]);
        let waited = named["ms"].as_u64().unwrap() - named["blocker"]["since_ms"].as_u64().unwrap();
        println!("watch named p3 {waited} ms after the first blocked write");
        assert!(waited < 2000, "{named}");

        let errors = std::fs::read_to_string(self.shell.path("errors")).unwrap();
        let url = errors.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
        let http: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let metrics = http.get(url).call().unwrap().body_mut().read_to_string().unwrap();
        assert!(
            metrics.contains(&format!("plimsoll_synapse_upto{{stream=\"events\"}} {}\n", hole - 1)),
            "{metrics}"
        );
        assert!(
            metrics.contains("blocking_seconds{stream=\"events\",writer=\"p1\"} 0\n")
                && !metrics.contains("\"events\",writer=\"p3\"} 0\n")
        );

        let token = self.sync(Some(&since))["next_batch"].as_str().unwrap().to_owned();
        let explained = self.shell.run(&format!("synapse token {token} --db homeserver.yaml")).ok();
        assert!(explained.contains(&format!("p1 is at {}, 2 ahead", hole + 1)), "{explained}");

        // An operator who comes only now.
        let mut late = self.watch("");
        self.user.say(&self.rooms["p2"]);
        late.until(names_p3);
        self.synapse.processes.get_mut("p3").unwrap().signal(Signal::SIGCONT);
        watch.until(|line| line.contains(r#""kind":"stall""#) && line.contains(r#""ended":true"#));
    }

    /// A trigger holds p1's COMMIT while p3 restarts.
    fn a_restart_loses_a_message(&mut self, watch: &mut Running) {
        for writer in ["p3", "p2", "p1"] {
            self.user.say(&self.rooms[writer]);
        }
        self.postgres.sql(
            "CREATE SEQUENCE released; GRANT ALL ON released TO app;
             CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 WHILE pg_sequence_last_value('released') IS NULL LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL; END $$;
             CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON events DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()",
        );
        let (mut token, (user, room)) =
            (self.sync(None)["next_batch"].clone(), (self.user.clone(), self.rooms["p1"].clone()));
        let sending = std::thread::spawn(move || user.say(&room));
        self.postgres.wait_until("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND xact_start < now() - interval '6 s'");
        let status = self.shell.run("synapse status homeserver.yaml");
        assert!(status.code == Some(1) && status.out.contains("has been writing events"), "{status:?}");

        let held = self.postgres.sql("SELECT last_value FROM events_stream_seq");
        self.synapse.stop("p3");
        self.synapse.resume("p3");
        until(|| {
            token = self.sync(token.as_str())["next_batch"].clone();
            token.as_str().unwrap().starts_with(&format!("s{held}_"))
        });
        self.postgres.sql("SELECT nextval('released')");
        let (lost, next) = (sending.join().unwrap(), self.user.say(&self.rooms["p1"]));
        let loss: Value =
            serde_json::from_str(&watch.until(|line| line.contains(r#""kind":"loss""#))).unwrap();
        assert_eq!(
            (loss["id"].to_string(), &loss["lines"][0]["text"]),
            (held.clone(), &json!(format!("POSITION events p3 {held} {held}")))
        );
        until(|| self.sync(token.as_str()).to_string().contains(&next));
        assert!(!self.sync(token.as_str()).to_string().contains(&lost));
    }

    fn watching_outlasts_redis(&mut self, watch: &mut Running) {
        assert_eq!(self.redis.command(&["CLIENT", "KILL", "TYPE", "pubsub"]), ":5");
        until(|| std::fs::read_to_string(self.shell.path("errors")).unwrap().contains("Listening again"));
        // What Synapse announces before it is back itself is lost.
        until(|| self.redis.command(&["PUBLISH", "example.test", "PING 1"]) == ":5");
        self.user.say(&self.rooms["p2"]);
        self.wait_until_heard(watch);
    }

    fn wait_until_heard(&self, watch: &mut Running) {
        let last = self.postgres.sql("SELECT max(stream_ordering) FROM events");
        watch.until(|line| line.contains(&format!(r#""stream":"events","upto":{last},"#)));
    }

    fn status_names_what_stops_a_restart(&mut self) {
        let problems = |this: &Self| -> Vec<Value> {
            let streams =
                json_lines(&this.shell.run(&format!("synapse status {} --json", this.postgres.url())).out);
            assert_eq!(streams.len(), 15);
            streams.iter().flat_map(|stream| stream["problems"].as_array().unwrap().clone()).collect()
        };
        assert_eq!(problems(self), [] as [Value; 0]);
        self.synapse.processes.clear();
        self.postgres.sql("SELECT setval('events_stream_seq', 3); ALTER SEQUENCE receipts_sequence CACHE 9; DROP SEQUENCE pushers_sequence");
        let found = problems(self);
        let kinds: Vec<_> = found.iter().map(|problem| &problem["kind"]).collect();
        assert_eq!(kinds, ["position-ahead", "sequence-behind", "sequence-cached", "sequence-missing"]);
        for problem in found {
            self.postgres
                .psql("app", problem["cure"].as_str().unwrap().split_once("run ").unwrap().1)
                .unwrap();
        }
        assert_eq!(problems(self), [] as [Value; 0]);

        self.postgres.sql("SELECT setval('events_stream_seq', 500000); UPDATE stream_positions SET stream_id = 500000 WHERE stream_name = 'events' AND instance_name <> 'p3'");
        assert!(problems(self)[0]["harm"].as_str().unwrap().starts_with("p3 last wrote at"));
    }
}
