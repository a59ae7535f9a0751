//! Each limit on what the command reads is refused by name, in little memory, even if the input has no end.

use super::*;

/// `script` is for `sh`, and has 128 MiB for its data.
fn capped(shell: &Shell, script: &str) -> Output {
    let script = format!("ulimit -d 131072; plimsoll() {{ '{PLIMSOLL}' \"$@\"; }}; {script}");
    Output::of(shell.command("sh", "-c").arg(script), "")
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux, whose ulimit -d covers all allocations")]
fn what_passes_a_limit_is_refused_under_a_memory_cap() {
    let shell = Shell::new(PLIMSOLL);
    shell.run("append s.db orders").ok();
    let xs = |count: usize| format!("head -c {count} /dev/zero | tr '\\0' x");
    let scenario = |header: &str, line: &str, count: usize| {
        format!("(echo '{header}'; yes '{line}' | head -{count}) | plimsoll replay - > /dev/null")
    };
    for (script, cause) in [
        ("plimsoll append s.db orders < /dev/zero".to_owned(), "an entry may have 16777216 bytes"),
        (format!("plimsoll tail s.db $({})", xs(256)), "a name may have 255 bytes"),
        ("plimsoll replay /dev/zero".to_owned(), "a scenario may have 16 MiB"),
        (scenario("writers a", "sample", 2_000_000), "line 100001: a scenario may have 100000 lines"),
        (scenario("room room-deletion", "x", 8_000_000), "line 100001: a scenario may have 100000 lines"),
        ("yes x | head -8000000 | tr '\\n' ' ' | plimsoll replay -".to_owned(), "a line may have 1000 words"),
        (scenario("writers a", "write a 10000", 90_000), "line 102: a scenario may ask for 1000000 IDs"),
        (
            scenario("writers a", "reserve a", 90_000),
            "line 1002: a scenario may have 1000 writes in progress",
        ),
        ("seq 257 | sed 's/^/writers w/' | plimsoll replay -".to_owned(), "256 nodes"),
        ("plimsoll check --random 1 --ids 4000000000".to_owned(), "at most 100,000 IDs"),
        (
            format!("{} > t.jsonl; plimsoll check-trace s.db t.jsonl", xs(17 << 20)),
            "line 1 is longer than 16 MiB",
        ),
        ("plimsoll status 'postgres://127.0.0.1:1/db?sslrootcert=/dev/zero'".to_owned(), "over 4 MiB"),
        ("plimsoll synapse status /dev/zero".to_owned(), "over 1 MiB"),
        (format!("{} | tr x [ > h.yaml; plimsoll synapse status h.yaml", xs(1 << 20)), "over 5000 brackets"),
        (format!("plimsoll synapse token $({})", xs(65_537)), "longer than 64 KiB"),
        ("plimsoll synapse audit /dev/zero".to_owned(), "this is not UTF-8 text"),
        (format!("{} | plimsoll synapse audit -", xs(200 << 20)), "has no line of Synapse's channel"),
        (
            "seq 5000 | sed 's/.*/POSITION events p& 1 1/' | plimsoll synapse audit -".to_owned(),
            "over 1000 writers",
        ),
    ] {
        capped(&shell, &script).fails_with(cause);
    }
}

#[test]
fn what_is_at_a_limit_is_taken() {
    let (shell, name) = (Shell::new(PLIMSOLL), "é".repeat(127) + "x");
    let entry = "x".repeat(plimsoll::MAX_ENTRY_BYTES);
    shell.pipe(format!("{entry}\r\n"), &format!("append s.db {name} --writer {name}")).ok();
    assert!(shell.run(&format!("tail s.db {name}")).ok() == format!("2\t{name}\t{entry}\n"));
    let scenario = format!("writers a\n{}expect a upto 1000001", "write a 10000\n".repeat(100));
    assert_eq!(shell.pipe(scenario, "replay -").ok().lines().count(), 100);
}
