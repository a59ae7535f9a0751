//! The explorer's own HTML: the list of worlds, and the frame around a run.

use std::fmt::{Display, Write};

use super::exhibit::{Exhibit, Move, Rules, State};
use super::guide::{ROOM_WORDS, RULES, SAFEGUARD_WORDS, STREAM_WORDS, rule_broken_by};
use crate::Mutant;
use crate::stream::display::{pictures, text};

/// stateright's two boxes that judge the current state compare it only with what a search has found, and so would call
/// a broken invariant true. Its list of properties would push the steps off the screen, and its path counts three
/// entries before our first step.
const STATERIGHT_STYLE: &str = "
    .main-flex-left .heading-with-controls label { display: none }
    .main-flex-left h3 + ul { max-height: 6em; overflow-y: auto }
    .path-list li:nth-child(-n+3) { list-style: none } .path-list li:nth-child(4) { counter-set: list-item 1 }";

const STYLE: &str = "
    .plimsoll { font: 14px/1.4 sans-serif; color: #222; background: #fff; padding: 4px 14px 12px; max-width: 860px }
    .plimsoll h3 { margin: 10px 0 2px } .plimsoll p { margin: 4px 0 } .plimsoll td { padding: 2px 14px 2px 0; vertical-align: top }
    .plimsoll summary { cursor: pointer; font-weight: bold; margin-top: 6px } .plimsoll code { white-space: nowrap }
    .plimsoll a { color: #0b57a4; white-space: nowrap } .plimsoll svg { display: block; max-width: 100%; height: auto }
    .plimsoll .violation { background: #fde7e7; border-left: 4px solid #b3261e; padding: 6px 10px }
    .plimsoll .move td { font-family: monospace; white-space: pre; vertical-align: top; border-top: 1px solid #ddd }";

/// A part of the list of worlds.
struct Section {
    heading: &'static str,
    about: &'static str,
    has: fn(&Exhibit) -> bool,
}

const SECTIONS: [Section; 6] = [
    Section {
        heading: "Streams",
        about: "The real protocol, in worlds small enough to try every order.",
        has: |exhibit| matches!((&exhibit.rules, exhibit.mutant), (Rules::Stream(_), None)),
    },
    Section {
        heading: "Mutants of streams",
        about: "A mutant breaks one rule, and its link opens at the shortest run that shows the harm.",
        has: |exhibit| matches!(exhibit.mutant, Some(Mutant::Stream(_))),
    },
    Section {
        heading: "Safeguards",
        about: "What keeps rows from being lost around the protocol: in failovers, cursors, trims, pages and adopted tables.",
        has: |exhibit| matches!((&exhibit.rules, exhibit.mutant), (Rules::Safeguard(_), None)),
    },
    Section {
        heading: "Mutants of safeguards",
        about: "Each link opens at the harm.",
        has: |exhibit| matches!(exhibit.mutant, Some(Mutant::Safeguard(_))),
    },
    Section {
        heading: "Rooms",
        about: "Ordered histories with state, built on a stream. You can learn the stream without them.",
        has: |exhibit| matches!((&exhibit.rules, exhibit.mutant), (Rules::Room(_), None)),
    },
    Section {
        heading: "Mutants of rooms",
        about: "Each link opens at the harm.",
        has: |exhibit| matches!(exhibit.mutant, Some(Mutant::Room(_))),
    },
];

/// Every world, with a link into it.
pub fn index<'a>(entries: impl Iterator<Item = (&'a Exhibit, String)>) -> String {
    let entries: Vec<_> = entries.collect();
    let mut html = "<h3>plimsoll</h3><p>Writers take IDs from one sequence and commit out of order, so ID 3 can appear while 2 \
         is still open. A reader that goes on from 3 loses 2. Each node therefore tracks <b>upto</b>, which must stay \
         before every open ID.</p><p>Begin with the first world, and click its steps on the left. Then open the mutant \
         no-floor, and take its steps in the first world to see what stops the harm.</p>"
        .to_owned();
    html += &guide(STREAM_WORDS, &RULES, &[]);
    for Section { heading, about, has } in SECTIONS {
        let row = |(exhibit, link): &(&Exhibit, String)| {
            (format!("<a href='{}'>{}</a>", escape(link), escape(&exhibit.title)), escape(&exhibit.about))
        };
        let rows: Vec<_> = entries.iter().filter(|(exhibit, _)| has(exhibit)).map(row).collect();
        if !rows.is_empty() {
            _ = write!(html, "<h3>{heading}</h3><p>{about}</p>{}", table(rows));
        }
    }
    page(&html)
}

/// A state, and the steps that led to it.
pub fn run(exhibit: &Exhibit, state: &State, steps: &[&Move]) -> String {
    let (title, about) = (escape(&exhibit.title), escape(&exhibit.about));
    let mut html = format!("<h3>{title}</h3><p>{about} [<a href='#/steps/0'>All worlds</a>]</p>");
    if let Some(Mutant::Stream(mutant)) = exhibit.mutant {
        _ = write!(html, "<p><b>The real rule:</b> {}</p>", rule_broken_by(mutant));
    }
    for violation in exhibit.violations(state, |_| true) {
        _ = write!(html, "<p class='violation'>{}</p>", escape(&violation));
    }
    html += &match &exhibit.rules {
        Rules::Stream(schedule) => {
            let steps: Vec<_> =
                steps.iter().filter_map(|step| Some((step.words.as_str(), step.action?))).collect();
            pictures::run(&schedule.setup, &steps) + &choices(&exhibit.moves(state))
        }
        Rules::Safeguard(_) | Rules::Room(_) => changes(exhibit.entrance().next, steps),
    };
    let (words, rules): (_, &[_]) = match exhibit.rules {
        Rules::Stream(_) => (STREAM_WORDS, &RULES),
        Rules::Safeguard(_) => (SAFEGUARD_WORDS, &[]),
        Rules::Room(_) => (ROOM_WORDS, &[]),
    };
    page(&(html + &guide(words, rules, &exhibit.invariants())))
}

/// For an element's text, or an attribute in quotes.
pub fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&quot;")];
    entities.into_iter().fold(text.to_owned(), |text, (letter, entity)| text.replace(letter, entity))
}

/// What each kind of step that is possible now would do.
fn choices(moves: &[Move]) -> String {
    let mut rows = Vec::new();
    for (step, meaning) in moves.iter().filter_map(|step| Some((step, text::action_in_words(step.action?)))) {
        if rows.iter().all(|&(_, known)| known != meaning) {
            rows.push((format!("<code>{}</code>", escape(&step.words)), meaning));
        }
    }
    if rows.is_empty() { String::new() } else { format!("<p><b>What can happen next</b></p>{}", table(rows)) }
}

fn guide(words: &[(&str, &str)], rules: &[&str], invariants: &[(&str, &str)]) -> String {
    let part = |title, body: String| format!("<details><summary>{title}</summary>{body}</details>");
    let terms = |terms: &[(&str, &str)]| {
        table(terms.iter().map(|(term, meaning)| (format!("<code>{term}</code>"), meaning)))
    };
    let mut html = part("The words", terms(words));
    html.extend((!rules.is_empty()).then(|| part("The rules", table((1..).zip(rules)))));
    html.extend((!invariants.is_empty()).then(|| part("What must always hold", terms(invariants))));
    html
}

/// The cells are HTML already.
fn table(rows: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let rows: String =
        rows.into_iter().map(|(left, right)| format!("<tr><td>{left}</td><td>{right}</td></tr>")).collect();
    format!("<table>{rows}</table>")
}

/// Each move of a machine, beside the lines of the state that it changed.
fn changes(start: State, steps: &[&Move]) -> String {
    let text = |state: &State| match state {
        State::Safeguard(state) => state.to_string(),
        State::Room(state) => state.to_string(),
        State::Stream(_) => String::new(),
    };
    let (mut html, mut before) = (String::from("<table>"), text(&start));
    for (number, step) in (1..).zip(steps) {
        let after = text(&step.next);
        let new: Vec<_> = after.lines().filter(|line| before.lines().all(|old| old != *line)).collect();
        let (words, new) = (escape(&step.words), escape(&new.join("\n")));
        _ = write!(html, "<tr class='move'><td>{number}. {words}</td><td>{new}</td></tr>");
        before = after;
    }
    html + "</table>"
}

fn page(body: &str) -> String {
    format!("<style>{STATERIGHT_STYLE}{STYLE}{}</style><div class='plimsoll'>{body}</div>", pictures::STYLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No visitor can name anything, so this plants the markup in a world.
    #[test]
    fn markup_in_a_name_stays_text() {
        let markup = r#"'><img src="x" onerror=alert(1)>"#;
        let mut exhibit = Exhibit::of_the_real_rules().next().unwrap();
        (exhibit.title, exhibit.about) = (markup.to_owned(), markup.to_owned());
        let step = Move { words: markup.to_owned(), ..exhibit.moves(&exhibit.entrance().next).remove(0) };
        let pages = [index([(&exhibit, markup.to_owned())].into_iter()), run(&exhibit, &step.next, &[&step])];
        for page in pages {
            assert_eq!(page.matches("&#39;&gt;&lt;img src=&quot;x&quot; onerror=alert(1)&gt;").count(), 3);
            assert!(!page.contains("<img"));
        }
    }
}
