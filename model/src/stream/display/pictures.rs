//! What the explorer draws: the list of worlds, the ID line and the sequence diagram.

use std::fmt::Write;

use plimsoll_spec::stream::Invariant;

use super::text;
use crate::stream::schedule::Schedule;
use crate::stream::setup::count_of;
use crate::stream::{Action, Address, Message, Setup, System, World};

const STYLE: &str = "<style>
    .plimsoll { font: 14px/1.4 sans-serif; color: #222; background: #fff; padding: 4px 14px 12px; max-width: 860px }
    .plimsoll h3 { margin: 10px 0 2px } .plimsoll p { margin: 4px 0 } .plimsoll td { padding: 2px 14px 2px 0 }
    .plimsoll a { color: #0b57a4; white-space: nowrap } .plimsoll svg { display: block; max-width: 100%; height: auto }
    .plimsoll text { font: 13px sans-serif; fill: #222; text-anchor: middle }
    .plimsoll .left { text-anchor: start } .plimsoll .step { font-family: monospace; text-anchor: start }
    .plimsoll .note { font-size: 11px; fill: #555; paint-order: stroke; stroke: #fff; stroke-width: 3px }
    .plimsoll .violation { background: #fde7e7; border-left: 4px solid #b3261e; padding: 6px 10px }
    .plimsoll .open { fill: #ffd166 } .plimsoll .committed { fill: #8fd6a8 } .plimsoll .aborted { fill: #d5d5d5 }
    .plimsoll .future { fill: #fff; stroke: #bbb; stroke-dasharray: 3 }
    .plimsoll .upto { fill: #9cc3ec } .plimsoll .upto.wrong { fill: #f08a84 }
    .plimsoll .rule { stroke: #ccc } .plimsoll .arrow { stroke: #333; marker-end: url(#head) }
    .plimsoll .safe { stroke: #b3261e; stroke-width: 2; stroke-dasharray: 5 3 }
</style>";

const MARGIN: usize = 150;
const CELL: usize = 110;
const LANE: usize = 150;
const ROW: usize = 26;

/// Every world, with a link into it.
pub fn index<'a>(entries: impl Iterator<Item = (&'a World, String)>) -> String {
    let mut html = format!(
        "{STYLE}<div class='plimsoll'><h3>plimsoll</h3><p>Writers take IDs from one sequence and commit out of \
         order. Each node's <b>upto</b> must stay before every open ID. Enter a world and click its steps, on the \
         left. A mutant breaks one rule, and its link opens at the shortest run that shows the harm.</p><table>"
    );
    for (world, link) in entries {
        _ = write!(
            html,
            "<tr><td><a href='{link}'>{}</a></td><td>{}</td></tr>",
            escape(&text::title(world)),
            escape(&text::about(world))
        );
    }
    html + "</table></div>"
}

/// The state after `steps`, and how it came about.
pub fn run(Schedule { world, setup, .. }: &Schedule, steps: &[(&str, Action)]) -> String {
    let mut system = System::new(setup);
    let diagram = sequence_diagram(&mut system, setup, steps);
    let mut html = format!(
        "{STYLE}<div class='plimsoll'><h3>{}</h3><p>{} [<a href='#/steps/0'>All worlds</a>]</p>",
        escape(&text::title(world)),
        escape(&text::about(world)),
    );
    for violation in Invariant::ALL.into_iter().filter_map(|invariant| system.violation(invariant, setup)) {
        _ = write!(html, "<p class='violation'>{}</p>", escape(&violation.to_string()));
    }
    format!("{html}{}{diagram}</div>", id_line(&system, setup))
}

/// A box per ID, and under the boxes a bar per node that reaches to its `upto`.
fn id_line(system: &System, setup: &Setup) -> String {
    let (database, safe) = (&system.database, count_of(system.safe(setup)));
    let last = database.ledger.sequence + 1;
    let edge = |position: u64| MARGIN + CELL * (position as usize - 1);
    let (top, bottom) = (24, 76 + setup.everyone().len() * ROW);
    let mut svg = Svg::new("id-line", edge(last) + 70, bottom + 6);
    for id in 2..=last {
        let row = database.ledger.rows.iter().find(|&&(row, _)| row == id);
        let writer = row.and_then(|&(_, writer)| database.ledger.tenant(writer)).map(|tenant| tenant.owner);
        let holder =
            database.open_writes(setup).find(|write| write.ids.contains(&id)).map(|write| write.owner);
        let (class, label) = match (writer, holder) {
            (Some(who), _) => ("committed", format!("committed by {}", setup.name(who))),
            (_, Some(who)) => ("open", format!("open at {}", setup.name(who))),
            _ if id == last => ("future", "next".to_owned()),
            _ => ("aborted", "aborted".to_owned()),
        };
        svg.rect(class, edge(id - 1) + 2, top, CELL - 4, 42);
        svg.text("", edge(id) - CELL / 2, top + 17, &format!("ID {id}"));
        svg.text("", edge(id) - CELL / 2, top + 34, &label);
    }
    for who in setup.everyone() {
        let y = 76 + who * ROW;
        let Some(at) = system.positions(who) else {
            svg.text("left", 0, y + 14, &format!("{}: not running", setup.name(who)));
            continue;
        };
        let upto = count_of(at.upto).clamp(1, last);
        svg.rect(if upto > safe { "upto wrong" } else { "upto" }, MARGIN - 6, y, edge(upto) - MARGIN + 6, 19);
        svg.text("left", 0, y + 14, &format!("{}: upto {}", setup.name(who), at.upto));
        if let Some((min, max)) = at.min.zip(at.max) {
            let x = |position| edge(count_of(position).clamp(1, last));
            svg.text("note", x(min) - 26, y + 14, &format!("min {min} ▸"));
            svg.text("note", x(max) + 28, y + 14, &format!("◂ max {max}"));
        }
    }
    svg.line("safe", (edge(safe), top - 6), (edge(safe), bottom));
    svg.text("", edge(safe), 13, &format!("safe {safe}"));
    svg.finish()
}

/// Runs `steps` on `system`: a lane per actor, and a row per step and message.
fn sequence_diagram(system: &mut System, setup: &Setup, steps: &[(&str, Action)]) -> String {
    let lane = |address| {
        MARGIN
            + 30
            + LANE
                * match address {
                    Address::Database => 0,
                    Address::Process(who) => who + 1,
                    Address::Network => setup.everyone().len() + 1,
                }
    };
    let (mut rows, mut y, mut uses_network) = (Svg::default(), 30, false);
    for (number, &(label, action)) in (1..).zip(steps) {
        rows.text("step", 0, y + 20, &format!("{number}. {label}"));
        let first_row = y;
        system.apply_watching(action, setup, |from, to, message| {
            // Reads that follow every move of `upto` would drown the rest.
            let is_read = matches!(message, Message::Fetch(_) | Message::Rows(..)) && setup.page.is_none();
            if is_read || (to == Address::Network && *message == Message::Died) {
                return;
            }
            uses_network |= to == Address::Network;
            let from =
                if action.actor() == Address::Network && y == first_row { Address::Network } else { from };
            rows.line("arrow", (lane(from), y + 20), (lane(to), y + 20));
            rows.text("note", lane(from).midpoint(lane(to)), y + 15, &text::message_in_words(message));
            y += ROW;
        });
        if y == first_row {
            rows.text("", lane(action.actor()), y + 20, "●");
            y += ROW;
        }
    }
    let mut actors = vec![(Address::Database, "store")];
    actors.extend(setup.everyone().map(|who| (Address::Process(who), setup.name(who))));
    actors.extend(uses_network.then_some((Address::Network, "network")));

    let mut svg = Svg::new("sequence-diagram", MARGIN + LANE * actors.len(), y + 12);
    svg.0 += "<marker id='head' markerWidth='8' markerHeight='8' refX='8' refY='4' orient='auto'><path d='M0 0L8 4L0 8z'/></marker>";
    for (address, name) in actors {
        svg.text("", lane(address), 22, name);
        svg.line("rule", (lane(address), 28), (lane(address), y + 8));
    }
    svg.0 += &rows.0;
    svg.finish()
}

#[derive(Default)]
struct Svg(String);

impl Svg {
    fn new(class: &str, width: usize, height: usize) -> Self {
        Self(format!(
            "<svg class='{class}' width='{width}' height='{height}' viewBox='0 0 {width} {height}'>"
        ))
    }

    fn rect(&mut self, class: &str, x: usize, y: usize, width: usize, height: usize) {
        _ = write!(
            self.0,
            "<rect class='{class}' x='{x}' y='{y}' width='{width}' height='{height}' rx='3'/>"
        );
    }

    fn line(&mut self, class: &str, (x1, y1): (usize, usize), (x2, y2): (usize, usize)) {
        _ = write!(self.0, "<line class='{class}' x1='{x1}' y1='{y1}' x2='{x2}' y2='{y2}'/>");
    }

    fn text(&mut self, class: &str, x: usize, y: usize, text: &str) {
        _ = write!(self.0, "<text class='{class}' x='{x}' y='{y}'>{}</text>", escape(text));
    }

    fn finish(self) -> String {
        self.0 + "</svg>"
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
