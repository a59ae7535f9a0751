//! The writers with which a world begins, and the values that its store hands them.

use plimsoll_spec::stream::{
    Attempt, Change, Direction, Grant, History, Id, Input, Millis, Node, Roster, Span,
};

pub const HISTORY: History = History::new(1);
/// No lease of a writer runs out by itself.
pub const NOW: Millis = Millis::new(0);

pub fn new_roster() -> Roster {
    Roster::new(HISTORY, Direction::Up)
}

pub fn writer_name(who: usize) -> char {
    char::from(b'a' + who as u8)
}

/// Adds `count` writers to `roster`. Each knows of all the others.
pub fn join(roster: &mut Roster, count: u8) -> Vec<Node> {
    let join = |who| {
        let name = writer_name(who).to_string().parse().expect("a letter is a name");
        roster
            .apply(&Change::Join { name, lease: Millis::new(1) }, roster.seen, NOW)
            .expect("the name is free")
    };
    let incarnations: Vec<_> = (0..count.into()).map(join).collect();
    let seat = |incarnation| {
        let mut node = Node::new(roster);
        node.step(&Input::Joined { incarnation, roster: roster.clone() })
            .expect("the roster is the node's own");
        node
    };
    incarnations.into_iter().map(seat).collect()
}

/// Begins a write of a node that has its seat.
pub fn request(node: &mut Node) -> Attempt {
    node.step(&Input::Request).ok().and_then(|effects| effects.send).expect("the node is a writer").attempt
}

pub fn id(value: i64) -> Id {
    Id::new(value).expect("no sequence hands out zero")
}

pub fn grant(value: i64, roster: &Roster) -> Grant {
    Grant::new(Span::from(id(value)).into(), roster.epoch)
}
