//! The steps of the scenario language, and how they print.

use crate::stream::{Action, Setup, Shape, Verb, Who};

/// One line of a scenario. It stands for one action, or for a few in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stream) enum Step {
    /// An action that names neither a write nor an incarnation.
    Plain(Action),
    Write(Who, Verb, Which),
    /// `land`, then `ack`.
    Commit(Who, Which),
    /// A new request, taken as far as its writer's next news: a reservation, or a whole direct write.
    Through(Who, Shape),
    /// The process's oldest entry in the roster.
    Evict(Who),
}

/// Which of a writer's writes a step means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::stream) enum Which {
    /// Of those that could take the step, oldest first and counted from zero.
    Nth(usize),
    /// The one that has this ID.
    Id(i64),
}

pub(super) const VERBS: [(Verb, &str); 10] = [
    (Verb::Take, "take"),
    (Verb::Stamp, "stamp"),
    (Verb::Assign, "assign"),
    (Verb::Receive, "receive"),
    (Verb::Land, "land"),
    (Verb::Ack, "ack"),
    (Verb::Abort, "abort"),
    (Verb::Cut, "cut"),
    (Verb::Cancel, "cancel"),
    (Verb::Settle, "settle"),
];

pub(super) fn word_for(verb: Verb) -> &'static str {
    VERBS[verb as usize].1
}

pub(super) fn ordinal(number: usize) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

impl Step {
    pub fn text(self, setup: &Setup) -> String {
        let line = |word: &str, who: Who, rest: &str| format!("{word} {}{rest}", setup.name(who));
        let flag = |on: bool, word: &str| if on { format!(" {word}") } else { String::new() };
        let count = |shape: Shape| flag(shape.count > 1, &shape.count.to_string());
        let which = |which| match which {
            Which::Nth(place) => flag(place > 0, &ordinal(place + 1)),
            Which::Id(id) => format!(" {id}"),
        };
        let action = match self {
            Self::Plain(action) => action,
            Self::Write(who, verb, write) => return line(word_for(verb), who, &which(write)),
            Self::Commit(who, write) => return line("commit", who, &which(write)),
            Self::Evict(who) => return line("evict", who, ""),
            Self::Through(who, shape) => {
                let word = if shape.direct { "write" } else { "reserve" };
                return line(word, who, &(count(shape) + &flag(shape.keyed, "keyed")));
            }
        };
        match action {
            Action::Request(who, shape) => line(
                "request",
                who,
                &(count(shape) + &flag(shape.direct, "direct") + &flag(shape.keyed, "keyed")),
            ),
            Action::Write(who, verb, _) => line(word_for(verb), who, ""),
            Action::Evict(writer) => format!("evict incarnation {writer}"),
            Action::Skip(values) => format!("skip {values}"),
            Action::Sample => "sample".into(),
            Action::CrashStore(shift) => format!("crash-store {shift}"),
            Action::Announce(from, to) => line("announce", from, &flag(true, setup.name(to))),
            Action::Deliver(from, to) => line("deliver", from, &flag(true, setup.name(to))),
            Action::Poll { who, late } => line("poll", who, &flag(late, "late")),
            Action::Renew { who, late } => line("renew", who, &flag(late, "late")),
            Action::Join { who, name, late } => line(
                "join",
                who,
                &(flag(name != who, &format!("as {}", setup.name(name))) + &flag(late, "late")),
            ),
            Action::Delay(who) => line("delay", who, ""),
            Action::Lose(who) => line("lose", who, ""),
            Action::Arrive(who) => line("arrive", who, ""),
            Action::Leave(who) => line("leave", who, ""),
            Action::Crash(who) => line("crash", who, ""),
            Action::Start(who) => line("start", who, ""),
            Action::Plan(who) => line("plan", who, ""),
            Action::Fetch(who) => line("fetch", who, ""),
            Action::Timeout(who) => line("timeout", who, ""),
        }
    }
}
