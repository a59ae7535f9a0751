//! Against scenarios recorded from Synapse: we are never behind it, and never past the ground truth.
//!
//! `PLIMSOLL_VECTORS` names a folder of folders, with a `.jsonl` of Synapse's positions beside each `.scenario`.

use std::fs;
use std::path::PathBuf;

use plimsoll_model::stream::Scenario;
use serde_json::Value;

#[test]
#[cfg_attr(not(has_vectors), ignore = "set PLIMSOLL_VECTORS to the recorded scenarios")]
fn never_behind_synapse_and_never_past_safe() {
    let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = list(env!("FOUND_PLIMSOLL_VECTORS").into()).filter(|path| path.is_dir()).flat_map(list);
    let mut readings = 0;
    for file in files.filter(|file| file.extension().is_some_and(|ending| ending == "scenario")) {
        let scenario: Scenario = fs::read_to_string(&file).unwrap().parse().unwrap();
        let recorded = fs::read_to_string(file.with_extension("jsonl")).unwrap();
        assert_eq!(scenario.replay().count(), recorded.lines().count(), "{file:?}");
        for (frame, line) in scenario.replay().map(Result::unwrap).zip(recorded.lines()) {
            let (place, theirs) =
                (format!("{file:?} step {}", frame.step), serde_json::from_str::<Value>(line).unwrap());
            assert_eq!(frame.violations, [], "{place}");
            assert_eq!(
                (&theirs["line"], &theirs["safe"]),
                (&frame.line.into(), &frame.safe.get().into()),
                "{place}"
            );
            for (name, ours) in frame.nodes {
                let (upto, max) = (
                    theirs["nodes"][&name]["upto"].as_i64().unwrap(),
                    theirs["nodes"][&name]["max"].as_i64(),
                );
                assert!((upto..=frame.safe.get()).contains(&ours.upto.get()), "{place}: upto of {name}");
                assert!(ours.max.map(|max| max.get()) >= max, "{place}: max token of {name}");
                readings += 1;
            }
        }
    }
    assert_eq!(readings, 13_207, "as docs/verification.md says");
}
