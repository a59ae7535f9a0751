//! `watch` on a channel on which the tests publish.

use plimsoll_servers::RedisServer;

use super::changing::Site;
use super::*;

/// Once it listens. Its errors go to a file.
fn watch(shell: &Shell, url: &str, flags: &str) -> Running {
    let mut command = shell.command(PLIMSOLL, format!("synapse watch {url} --channel hs {flags}").trim());
    let watch = Running::start(command.stderr(std::fs::File::create(shell.path("errors")).unwrap()));
    until(|| !errors(shell).is_empty());
    watch
}

fn errors(shell: &Shell) -> String {
    std::fs::read_to_string(shell.path("errors")).unwrap()
}

#[test]
#[cfg_attr(not(has_redis), ignore = "needs Redis")]
fn a_full_redis_is_waited_for_and_a_refused_login_is_not() {
    use std::io::Write;

    let (redis, shell) = (RedisServer::start(), Shell::new(PLIMSOLL));
    assert_eq!(redis.command(&["ACL", "SETUSER", "ada", "on", ">hunter2", "+@all", "&hs"]), "+OK");
    let mut watch = watch(&shell, &redis.url().replace("//", "//ada:hunter2@"), "");
    let mut only_client = std::net::TcpStream::connect(("127.0.0.1", redis.port)).unwrap();
    write!(only_client, "CONFIG SET maxclients 1\r\nCLIENT KILL TYPE pubsub\r\n").unwrap();
    std::thread::sleep(std::time::Duration::from_secs(1));
    write!(only_client, "CONFIG SET maxclients 100\r\n").unwrap();
    until(|| errors(&shell).contains("Listening again") || watch.child.try_wait().unwrap().is_some());
    assert!(errors(&shell).contains("Listening again"), "{}", errors(&shell));

    redis.command(&["ACL", "DELUSER", "ada"]);
    assert_eq!(watch.finish().0, Some(2));
    assert!(
        errors(&shell).contains("Redis refuses") && !errors(&shell).contains("hunter2"),
        "{}",
        errors(&shell)
    );
}

#[test]
#[cfg_attr(not(all(has_postgres, has_redis)), ignore = "needs PostgreSQL and Redis")]
fn a_restore_is_named_and_its_new_rows_are_no_losses() {
    let (redis, site) = (RedisServer::start(), Site::with("SELECT setval('events_stream_seq', 90)"));
    let mut watch =
        watch(&site.shell, &redis.url(), &format!("--db {} --record capture", site.postgres.url()));
    let publish = |lines: &[&str]| lines.iter().for_each(|line| _ = redis.command(&["PUBLISH", "hs", line]));
    // A writer that restarts may go back to its own last row.
    publish(&[
        "POSITION events a 10 10",
        "POSITION events a 10 89",
        "POSITION events a 10 10",
        "RDATA events a 90 []",
    ]);
    watch.until(|line| line.contains(r#""upto":90"#));
    assert!(!errors(&site.shell).contains("warning"));

    site.sql("SELECT setval('events_stream_seq', 20)");
    publish(&["POSITION events a 20 20", "RDATA events a 21 []"]);
    let next = watch.until(|line| line.contains("loss") || line.contains(r#""upto":21"#));
    assert!(
        !next.contains("loss") && errors(&site.shell).contains("events has gone back from 90 to 20"),
        "{next}"
    );
    site.shell.run("synapse audit capture").ok();
}
