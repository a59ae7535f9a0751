//! `watch` on a channel on which the tests publish.

use plimsoll_servers::RedisServer;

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
