//! stateright's web explorer, over a model that reads like the scenario language.

mod pictures;
mod text;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use plimsoll_spec::stream::Invariant;
use stateright::{Model, Path, Property};

use super::check::instances;
use super::scenario::Step;
use super::schedule::{Schedule, State};
use super::{Action, Limits, Mutant, World, check};

/// A site on which to take the model's steps by hand.
pub struct Explorer {
    exhibits: Vec<Exhibit>,
}

/// One world that a visitor can enter.
struct Exhibit {
    schedule: Arc<Schedule>,
    /// For a mutant: the steps to its counterexample, each by its place among the possible ones.
    route: Vec<usize>,
}

/// Why the explorer cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExplorerError {
    /// Another program listens there.
    #[error("{0} is in use; end what listens there, or choose another port with --listen")]
    Busy(SocketAddr),
    /// The explorer has no login, and anyone who can reach it can start a long search.
    #[error("{0} is not a loopback address; to explore from another machine, forward the port with ssh")]
    NotLoopback(SocketAddr),
    /// The system refused the address.
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] io::Error),
}

impl Explorer {
    /// Offers the real protocol and every mutant, or `only` that mutant. It finds their counterexamples now.
    pub fn new(only: Option<Mutant>) -> Self {
        let mutants = Mutant::ALL.iter().filter(|&&mutant| only.is_none_or(|only| only == mutant));
        let real = real_worlds().into_iter().filter(|_| only.is_none());
        Self { exhibits: real.chain(mutants.map(|mutant| mutant.world())).map(Exhibit::new).collect() }
    }

    /// Where `mutant` has just broken its invariant: a fragment to put after the site's address.
    pub fn link_to(&self, mutant: Mutant) -> Option<String> {
        let place = self.exhibits.iter().position(|exhibit| exhibit.schedule.world.mutant == Some(mutant))?;
        Some(self.link(place))
    }

    /// Checks that the explorer can listen on `address`, and picks a free port in place of port 0.
    /// stateright would panic instead.
    pub fn claim(address: SocketAddr) -> Result<SocketAddr, ExplorerError> {
        if !address.ip().is_loopback() {
            return Err(ExplorerError::NotLoopback(address));
        }
        TcpListener::bind(address).and_then(|listener| listener.local_addr()).map_err(|error| {
            match error.kind() {
                io::ErrorKind::AddrInUse => ExplorerError::Busy(address),
                _ => ExplorerError::Listen(address, error),
            }
        })
    }

    /// Serves the site on an address from [`claim`](Self::claim), until the process ends.
    pub fn serve(self, address: SocketAddr) {
        self.checker().serve(address);
    }

    fn link(&self, place: usize) -> String {
        self.exhibits[place]
            .route
            .iter()
            .fold(format!("#/steps/0/{place}"), |link, step| format!("{link}/{step}"))
    }
}

fn real_worlds() -> [World; 3] {
    use super::Fault::{Crash, LostCommit, Pause};
    let small = |name| World { ids: 2, readers: 1, ..World::new(name) };
    [
        World { ids: 3, ..small("out-of-order commits") },
        World { writers: 1, joiners: 1, delayed: 1, ..small("a writer joins") },
        World { faults: vec![Crash, Pause, LostCommit], ..small("things fail") },
    ]
}

impl Exhibit {
    fn new(world: World) -> Self {
        let found = world.mutant.and_then(|_| check(&world, &Limits::default(), |_| {}).counterexample);
        let schedule = Schedule::new(&World { symmetry: false, ..world });
        let (mut state, mut route) = (schedule.start(), Vec::new());
        for &action in found.iter().flat_map(|found| found.actions()) {
            route.extend(useful_actions(&schedule, &state).iter().position(|&possible| possible == action));
            state = schedule.after(&state, action).unwrap_or(state);
        }
        Self { schedule: Arc::new(schedule), route }
    }
}

/// The actions that change something.
fn useful_actions(schedule: &Schedule, state: &State) -> Vec<Action> {
    let mut actions = Vec::new();
    schedule.actions(state, &mut actions);
    actions.retain(|&action| schedule.after(state, action).is_some_and(|next| next != *state));
    actions
}

/// What the explorer shows: the list of worlds, or a state of one.
#[derive(Clone)]
pub struct Scene(Option<(usize, Arc<Schedule>, State)>);

/// What a visitor can click.
#[derive(Clone, PartialEq)]
pub struct Choice {
    label: String,
    kind: ChoiceKind,
}

#[derive(Clone, Copy, PartialEq)]
enum ChoiceKind {
    Enter(usize),
    Take(Action),
}

impl Model for Explorer {
    type State = Scene;
    type Action = Choice;

    fn init_states(&self) -> Vec<Scene> {
        vec![Scene(None)]
    }

    fn actions(&self, scene: &Scene, choices: &mut Vec<Choice>) {
        let Some((_, schedule, state)) = &scene.0 else {
            let enter = |(place, exhibit): (usize, &Exhibit)| Choice {
                label: text::title(&exhibit.schedule.world),
                kind: ChoiceKind::Enter(place),
            };
            return choices.extend(self.exhibits.iter().enumerate().map(enter));
        };
        choices.extend(useful_actions(schedule, state).into_iter().map(|action| Choice {
            label: Step::describing(action, &state.system, &schedule.setup, true).text(&schedule.setup),
            kind: ChoiceKind::Take(action),
        }));
    }

    fn next_state(&self, scene: &Scene, choice: Choice) -> Option<Scene> {
        Some(Scene(Some(match (choice.kind, &scene.0) {
            (ChoiceKind::Enter(place), _) => {
                let schedule = &self.exhibits.get(place)?.schedule;
                (place, schedule.clone(), schedule.start())
            }
            (ChoiceKind::Take(action), Some((place, schedule, state))) => {
                (*place, schedule.clone(), schedule.after(state, action)?)
            }
            (ChoiceKind::Take(_), None) => return None,
        })))
    }

    /// "Run to completion" judges the real protocol, unless a mutant is all that there is.
    fn within_boundary(&self, scene: &Scene) -> bool {
        let is_mutant = |(_, schedule, _): &(_, Arc<Schedule>, _)| schedule.world.mutant.is_some();
        self.exhibits.len() == 1 || !scene.0.as_ref().is_some_and(is_mutant)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let conditions: [_; Invariant::ALL.len()] = instances!(holds: 0 1 2 3 4 5 6 7);
        let always = |(invariant, holds): (Invariant, _)| Property::always(invariant.name(), holds);
        Invariant::ALL.into_iter().zip(conditions).map(always).collect()
    }

    fn as_svg(&self, path: Path<Scene, Choice>) -> Option<String> {
        let path = path.into_vec();
        let Some((_, schedule, _)) = &path.last()?.0.0 else {
            let entries = self.exhibits.iter().enumerate();
            return Some(pictures::index(
                entries.map(|(place, exhibit)| (&exhibit.schedule.world, self.link(place))),
            ));
        };
        let steps = path.iter().filter_map(|(_, choice)| match choice.as_ref()? {
            Choice { label, kind: ChoiceKind::Take(action) } => Some((label.as_str(), *action)),
            Choice { kind: ChoiceKind::Enter(_), .. } => None,
        });
        Some(pictures::run(schedule, &steps.collect::<Vec<_>>()))
    }
}

fn holds<const PLACE: usize>(_: &Explorer, scene: &Scene) -> bool {
    let violation = |(_, schedule, state): &(_, Arc<Schedule>, State)| {
        state.system.violation(Invariant::ALL[PLACE], &schedule.setup)
    };
    scene.0.as_ref().and_then(violation).is_none()
}

impl Scene {
    fn identity(&self) -> Option<(usize, &State)> {
        self.0.as_ref().map(|(place, _, state)| (*place, state))
    }
}

impl PartialEq for Scene {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Hash for Scene {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

/// stateright shows states and actions by their `Debug` form.
impl fmt::Debug for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some((_, schedule, state)) => text::describe(f, &state.system, &schedule.setup),
            None => f.write_str("Choose a world."),
        }
    }
}

impl fmt::Debug for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}
