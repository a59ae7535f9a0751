//! Runs each seed, and each input that once made a target fail, through its target.

use std::path::Path;

type Target = fn(&[u8]) -> bool;

const TARGETS: [(&str, Target); 5] = [
    ("scenario", plimsoll_fuzz::scenario),
    ("token", plimsoll_fuzz::token),
    ("bus_message", plimsoll_fuzz::bus_message),
    ("trace", plimsoll_fuzz::trace),
    ("capture", plimsoll_fuzz::capture),
];

/// A finding's name begins with `accepted-` or `refused-`. Every other seed must be accepted.
#[test]
fn each_seed_is_accepted_or_refused_as_its_name_says() {
    for (name, target) in TARGETS {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name);
        let seeds: Vec<_> = folder.read_dir().unwrap().map(Result::unwrap).collect();
        assert!(!seeds.is_empty() && !target(b"\xff?"), "{name}");
        for seed in seeds {
            let is_good = !seed.file_name().to_string_lossy().starts_with("refused-");
            assert_eq!(target(&std::fs::read(seed.path()).unwrap()), is_good, "{seed:?}");
        }
    }
}
