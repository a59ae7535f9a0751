//! The explorer's own HTML: the list of worlds, and the frame around a run.

use std::fmt::Write;

use super::exhibit::{Exhibit, Move, Rules, State};
use crate::stream::display::pictures::{self, escape};

const STYLE: &str = "
    .plimsoll { font: 14px/1.4 sans-serif; color: #222; background: #fff; padding: 4px 14px 12px; max-width: 860px }
    .plimsoll h3 { margin: 10px 0 2px } .plimsoll p { margin: 4px 0 } .plimsoll td { padding: 2px 14px 2px 0 }
    .plimsoll a { color: #0b57a4; white-space: nowrap } .plimsoll svg { display: block; max-width: 100%; height: auto }
    .plimsoll .violation { background: #fde7e7; border-left: 4px solid #b3261e; padding: 6px 10px }
    .plimsoll .move td { font-family: monospace; white-space: pre; vertical-align: top; border-top: 1px solid #ddd }";

/// Every world, with a link into it.
pub fn index<'a>(entries: impl Iterator<Item = (&'a Exhibit, String)>) -> String {
    let mut html = "<h3>plimsoll</h3><p>Writers take IDs from one sequence and commit out of order. Each node's \
         <b>upto</b> must stay before every open ID. Enter a world and click its steps, on the left. A mutant breaks \
         one rule, and its link opens at the shortest run that shows the harm.</p><table>"
        .to_owned();
    for (Exhibit { title, about, .. }, link) in entries {
        _ = write!(
            html,
            "<tr><td><a href='{link}'>{}</a></td><td>{}</td></tr>",
            escape(title),
            escape(about)
        );
    }
    page(&(html + "</table>"))
}

/// A state, and the steps that led to it.
pub fn run(exhibit: &Exhibit, state: &State, steps: &[&Move]) -> String {
    let (title, about) = (escape(&exhibit.title), escape(&exhibit.about));
    let mut html = format!("<h3>{title}</h3><p>{about} [<a href='#/steps/0'>All worlds</a>]</p>");
    for violation in exhibit.violations(state, |_| true) {
        _ = write!(html, "<p class='violation'>{}</p>", escape(&violation));
    }
    html += &match &exhibit.rules {
        Rules::Stream(schedule) => {
            let steps: Vec<_> =
                steps.iter().filter_map(|step| Some((step.words.as_str(), step.action?))).collect();
            pictures::run(&schedule.setup, &steps)
        }
        Rules::Room(_) => changes(exhibit.entrance().next, steps),
    };
    page(&html)
}

/// Each move of a room, beside the lines of the state that it changed.
fn changes(start: State, steps: &[&Move]) -> String {
    let text = |state: &State| if let State::Room(state) = state { state.to_string() } else { String::new() };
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
    format!("<style>{STYLE}{}</style><div class='plimsoll'>{body}</div>", pictures::STYLE)
}
