//! The benchmark's deletion at a small size. It judges what is left, and no time.

#[test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
fn a_deletion_survives_kills_beside_jobs_and_sends() {
    let arguments = ["room-deletion", "--room-events", "20000", "--milliseconds", "100"];
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_bench")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8_lossy(&output.stdout);
    assert!((1..=3).any(|kills| report.contains(&format!("20,000 events, with {kills} kills"))), "{report}");
}
