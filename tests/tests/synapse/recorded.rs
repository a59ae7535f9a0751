//! Against tokens and captures from a real cluster.

use plimsoll_synapse::replication::{Capture, Monitor};
use plimsoll_synapse::token::{Names, Token};
use plimsoll_tests::exported::data;

use super::*;

fn lines_of(file: &str) -> Vec<Value> {
    json_lines(&std::fs::read_to_string(data(file)).unwrap())
}

#[test]
#[cfg_attr(not(has_synapse_data), ignore = "set PLIMSOLL_SYNAPSE_DATA")]
fn tokens_are_read_as_synapse_reads_them() {
    let (names, mut refused) = (Names::from([1, 2, 3].map(|id| (id, format!("p{id}")))), Vec::new());
    for case in lines_of("tokens.jsonl") {
        let text = case["token"].as_str().unwrap();
        let token = match case["kind"].as_str().unwrap() {
            "room" => text.parse().map(Token::Room),
            "multi" => text.parse().map(Token::Stream),
            _ => text.parse().map(Token::Sync),
        };
        match token.and_then(|token| token.check_writers(&names).map(|()| token)) {
            Ok(token) => {
                assert_eq!(token.to_json(&names), case["parsed"], "{text}");
                assert!(case["reserialized"] != text || token.to_string() == text, "{text}");
            }
            Err(_) => refused.extend((case["accepted"] == true).then(|| text.to_owned())),
        }
    }
    // No server issues these.
    assert_eq!(refused, ["s1_0", "s٥", "s9223372036854775808", "s9223372036854775808"]);
}

#[test]
#[cfg_attr(not(has_synapse_data), ignore = "set PLIMSOLL_SYNAPSE_DATA")]
fn our_position_is_the_one_that_synapse_served() {
    for name in ["healthy", "stopped-writer"] {
        let (capture, mut monitor) =
            (std::fs::read(data(format!("captures/{name}.log"))).unwrap(), Monitor::new(Default::default()));
        let mut history = Vec::new();
        for line in Capture::new(&capture[..]).map(Result::unwrap) {
            monitor.hear(&line).unwrap();
            history.extend(
                monitor
                    .standings()
                    .into_iter()
                    .find(|at| at.stream == "events")
                    .map(|at| (line.ms.unwrap(), at.upto)),
            );
        }
        let ours_at = |ms: u64| history.iter().rfind(|(then, _)| *then <= ms).map_or(0, |(_, upto)| *upto);
        let marks = lines_of(&format!("captures/{name}.marks.jsonl"));
        let asked: Vec<_> = marks.iter().filter(|mark| mark["asked_ms"].is_u64()).collect();
        assert!(asked.len() > 5);
        for mark in asked {
            let served = Token::pasted(mark["main_room_token"].as_str().unwrap())
                .unwrap()
                .room()
                .unwrap()
                .position
                .stream;
            // Synapse hears each line a little before or after the recorder does.
            let around = ours_at(mark["asked_ms"].as_u64().unwrap() - 300)
                ..=ours_at(mark["ms"].as_u64().unwrap() + 50);
            assert!(around.contains(&served), "{mark} {around:?}");
        }
    }
}

#[test]
#[cfg_attr(not(has_synapse_data), ignore = "set PLIMSOLL_SYNAPSE_DATA")]
fn an_audit_finds_the_stopped_writer_and_nothing_else() {
    let shell = Shell::new(PLIMSOLL);
    for (name, expected) in
        [("healthy", json!([])), ("stopped-writer", json!([["stall", "events", "p3", 479]]))]
    {
        let timed = std::fs::read_to_string(data(format!("captures/{name}.log"))).unwrap();
        let untimed: String =
            timed.lines().map(|line| format!("message\nexample.test\n{}\n", &line[14..])).collect();
        let late = timed.lines().skip(100).collect::<Vec<_>>().join("\r\n");
        for capture in [timed, untimed, late] {
            let audit = shell.pipe(capture, "synapse audit - --json");
            let found: Vec<_> = json_lines(&audit.out)
                .iter()
                .map(|it| json!([it["kind"], it["stream"], it["writer"], it["upto"]]))
                .collect();
            assert_eq!(
                (audit.code, json!(found), &*audit.err),
                (Some(i32::from(name != "healthy")), expected.clone(), "")
            );
        }
    }
}

#[test]
fn bad_input_is_named_and_hostile_text_stays_text() {
    let shell = Shell::new(PLIMSOLL);
    assert_eq!(
        shell.run("synapse token m56~2.58 --json").ok(),
        "{\"stream\":56,\"topological\":null,\"writers\":{\"2\":58}}\n"
    );
    assert!(shell.run("synapse token 'm56%7E2.58_3'").ok().contains("writer 2 is at 58, 2 ahead"));
    shell.run("synapse token m56~2.50").fails_with("not ahead of 56");
    shell.pipe("hello\n", "synapse audit -").fails_with("no line of Synapse's channel");
    shell.pipe(b"\x1f\x8b\x08\0\0".to_vec(), "synapse audit -").fails_with("unpack it");
    shell.run("synapse watch redis://127.0.0.1:1").fails_with("--channel");
    assert!(
        !shell
            .run("synapse status postgress://me:hunter2@db/x")
            .fails_with("DB must be")
            .err
            .contains("hunter2")
    );

    let hostile = "0 POSITION events \x1b[2J 4 4\n1 POSITION events b 4 4\n2 POSITION events b x\n3 RDATA events b 7 []\n99999999999999999 PING\n";
    let audit = shell.pipe(hostile, "synapse audit -");
    assert!(
        audit.out.starts_with("stall: \\u{1b}[2J held events at 4")
            && audit.err.contains("1 damaged line, from line 3"),
        "{audit:?}"
    );
}

#[test]
fn the_channels_of_two_servers_are_not_read_as_one() {
    let shell = Shell::new(PLIMSOLL);
    let forms: [fn(&str, &str) -> String; 3] = [
        |channel, text| format!("1.5 [0 [::1]:4] \"PUBLISH\" {channel:?} {text:?}\n"),
        |channel, text| format!("\"message\",{channel:?},{text:?}\n"),
        |channel, text| format!("\"pmessage\",\"*\",{channel:?},{text:?}\n"),
    ];
    for form in forms {
        let one = form("a.test", "RDATA events master 5 []")
            + &form("a.test/USER_IP", "USER_IP []")
            + &form("shop", "hi");
        shell.pipe(&*one, "synapse audit -").ok();
        let two =
            one + &form("b.test", "RDATA events master 900 []") + &form("a.test", "RDATA events master 6 []");
        shell.pipe(two, "synapse audit -").fails_with(r#"line 4: the channels "a.test" and "b.test""#);
    }
}

#[test]
fn an_audit_says_that_its_capture_has_gaps() {
    let capture = "1 RDATA events a 5 []\n2 # reconnected\n3 RDATA events a 9 []\n";
    let audit = Shell::new(PLIMSOLL).pipe(capture, "synapse audit -");
    assert!(audit.err.contains("1 gap, from line 2"), "{audit:?}");
}
