//! One world that a visitor can enter, of a stream, of a safeguard or of a room.

use std::fmt;

use plimsoll_spec::stream::Invariant;

use crate::machine::{self, Family};
use crate::stream::display::{self, text};
use crate::stream::schedule::{self, Schedule};
use crate::stream::{Action, Fault};
use crate::{Limits, Mutant, room, safeguard, stream};

pub struct Exhibit {
    pub title: String,
    /// A mutant's mistake, or the bounds of a world without one.
    pub about: String,
    pub mutant: Option<Mutant>,
    pub rules: Rules,
    /// For a mutant: the steps to its counterexample, each by its place among the possible ones.
    pub route: Vec<usize>,
}

pub enum Rules {
    Stream(Box<Schedule>),
    Safeguard(safeguard::World),
    Room(room::World),
}

#[derive(Clone, PartialEq, Hash)]
pub enum State {
    Stream(Box<schedule::State>),
    Safeguard(safeguard::State),
    Room(room::State),
}

#[derive(Clone, PartialEq)]
pub struct Move {
    pub words: String,
    /// In a stream's world, for its pictures.
    pub action: Option<Action>,
    pub next: State,
}

impl Exhibit {
    pub fn of_the_real_rules() -> impl Iterator<Item = Self> {
        use stream::World;
        let small = |name| World { ids: 2, readers: 1, ..World::new(name) };
        let of_streams = [
            World { ids: 3, ..small("out-of-order commits") },
            World { writers: 1, joiners: 1, delayed: 1, ..small("a writer joins") },
            World { faults: vec![Fault::Crash, Fault::Pause, Fault::LostCommit], ..small("things fail") },
        ];
        let of_rooms = ["room-sends", "room-forks", "room-small", "room-deletion"]
            .into_iter()
            .filter_map(room::World::named);
        let of_safeguards = ["failover", "cursor-takeover", "pages", "idempotency-keys", "adoption"]
            .into_iter()
            .filter_map(safeguard::World::named);
        (of_streams.into_iter().map(Self::of_stream))
            .chain(of_safeguards.map(|world| Self::of_machine(world, Rules::Safeguard)))
            .chain(of_rooms.map(|world| Self::of_machine(world, Rules::Room)))
    }

    pub fn of(mutant: Mutant) -> Self {
        let exhibit = match mutant {
            Mutant::Stream(mutant) => {
                let found = stream::check(&mutant.world(), &Limits::default(), |_| {}).counterexample;
                let actions = found.iter().flat_map(|found| found.actions());
                Self::of_stream(mutant.world()).along(actions, |step, &action| step.action == Some(action))
            }
            Mutant::Safeguard(mutant) => Self::at_the_harm(mutant.world(), Rules::Safeguard),
            Mutant::Room(mutant) => Self::at_the_harm(mutant.world(), Rules::Room),
        };
        Self {
            title: format!("mutant {mutant}"),
            about: mutant.mistake().to_owned(),
            mutant: Some(mutant),
            ..exhibit
        }
    }

    pub fn entrance(&self) -> Move {
        let next = match &self.rules {
            Rules::Stream(schedule) => State::Stream(schedule.start().into()),
            Rules::Safeguard(world) => State::Safeguard(world.bounds.start()),
            Rules::Room(world) => State::Room(world.bounds.start()),
        };
        Move { words: self.title.clone(), action: None, next }
    }

    pub fn moves(&self, state: &State) -> Vec<Move> {
        match (&self.rules, state) {
            (Rules::Stream(schedule), State::Stream(state)) => display::moves(schedule, state)
                .into_iter()
                .map(|(action, words, next)| Move {
                    words,
                    action: Some(action),
                    next: State::Stream(next.into()),
                })
                .collect(),
            (Rules::Safeguard(world), State::Safeguard(state)) => moves(world, state, State::Safeguard),
            (Rules::Room(world), State::Room(state)) => moves(world, state, State::Room),
            _ => Vec::new(),
        }
    }

    /// The name and the meaning of each invariant that is judged here.
    pub fn invariants(&self) -> Vec<(&'static str, &'static str)> {
        match &self.rules {
            Rules::Stream(_) => Invariant::ALL.iter().map(|it| (it.name(), it.meaning())).collect(),
            Rules::Safeguard(world) => invariants(world),
            Rules::Room(world) => invariants(world),
        }
    }

    /// A sentence for each invariant that is `sought` and broken.
    pub fn violations(&self, state: &State, sought: impl Fn(&str) -> bool) -> Vec<String> {
        match (&self.rules, state) {
            (Rules::Stream(schedule), State::Stream(state)) => (Invariant::ALL.iter().copied())
                .filter(|invariant| sought(invariant.name()))
                .filter_map(|invariant| Some(state.system.violation(invariant, &schedule.setup)?.to_string()))
                .collect(),
            (Rules::Safeguard(world), State::Safeguard(state)) => violations(world, state, sought),
            (Rules::Room(world), State::Room(state)) => violations(world, state, sought),
            _ => Vec::new(),
        }
    }

    pub fn describe(&self, f: &mut fmt::Formatter<'_>, state: &State) -> fmt::Result {
        match (&self.rules, state) {
            (Rules::Stream(schedule), State::Stream(state)) => {
                text::describe(f, &state.system, &schedule.setup)
            }
            (_, State::Safeguard(state)) => write!(f, "{state}"),
            (_, State::Room(state)) => write!(f, "{state}"),
            _ => Ok(()),
        }
    }

    fn of_stream(world: stream::World) -> Self {
        let schedule = Schedule::new(&stream::World { symmetry: false, ..world.clone() });
        Self::real(&world.name, world.to_string(), Rules::Stream(schedule.into()))
    }

    fn of_machine<F: Family>(world: machine::World<F>, rules: fn(machine::World<F>) -> Rules) -> Self {
        Self::real(world.name, world.to_string(), rules(world))
    }

    fn at_the_harm<F: Family>(world: machine::World<F>, rules: fn(machine::World<F>) -> Rules) -> Self {
        let found = machine::check(&world, &Limits::default(), |_| {}).counterexample;
        let moves = found.iter().flat_map(machine::Run::moves);
        Self::of_machine(world, rules).along(moves, |step, words| step.words == words)
    }

    fn real(name: &str, about: String, rules: Rules) -> Self {
        Self { title: format!("real protocol: {name}"), about, mutant: None, rules, route: Vec::new() }
    }

    fn along<T: Copy>(mut self, steps: impl Iterator<Item = T>, is: impl Fn(&Move, T) -> bool) -> Self {
        let mut state = self.entrance().next;
        for sought in steps {
            if let Some((place, step)) =
                self.moves(&state).into_iter().enumerate().find(|(_, step)| is(step, sought))
            {
                self.route.push(place);
                state = step.next;
            }
        }
        self
    }
}

fn moves<F: Family>(world: &machine::World<F>, state: &F::State, wrap: fn(F::State) -> State) -> Vec<Move> {
    let moves = world.moves_in_words(state).into_iter();
    moves.map(|(words, next)| Move { words, action: None, next: wrap(next) }).collect()
}

fn invariants<F: Family>(world: &machine::World<F>) -> Vec<(&'static str, &'static str)> {
    world.bounds.invariants().iter().copied().map(F::explain).collect()
}

fn violations<F: Family>(
    world: &machine::World<F>,
    state: &F::State,
    sought: impl Fn(&str) -> bool,
) -> Vec<String> {
    let sought =
        world.bounds.invariants().iter().copied().filter(|&invariant| sought(F::explain(invariant).0));
    let violation =
        |invariant| Some(machine::Violation { invariant, harm: world.bounds.harm(state, invariant)? });
    sought.filter_map(violation).map(|violation| violation.to_string()).collect()
}
