//! The actors as a stateright [`ActorModel`]. An action is a timer that fires, and the deliveries that follow.

use std::borrow::Cow;
use std::sync::Arc;

use stateright::Model;
use stateright::actor::{Actor, ActorModel, ActorModelAction, ActorModelState, Id, Network as Links, Out};

use super::{Address, Behaviour, Context, Database, Message, Network, Process};
use crate::shared::Shared;
use crate::stream::{Action, Setup, System};

pub(in crate::stream) struct Cast {
    model: ActorModel<Role>,
    start: ActorModelState<Role>,
}

#[derive(Clone)]
struct Role {
    setup: Arc<Setup>,
    start: Part,
}

#[derive(Clone, Debug, PartialEq, Hash)]
enum Part {
    Database(Shared<Database>),
    Network(Shared<Network>),
    Process(Shared<Process>),
}

impl Cast {
    pub fn new(setup: &Setup) -> Self {
        let shared = Arc::new(setup.clone());
        let system = System::new(setup);
        let roles = parts(&system).map(|start| Role { setup: shared.clone(), start });
        let model = ActorModel::new((), ()).actors(roles).init_network(Links::new_ordered([]));
        let start = model.init_states().swap_remove(0);
        Self { model, start }
    }

    /// The system after `action`, as stateright computes it.
    pub fn after(&self, system: &System, action: Action) -> Option<System> {
        let mut state = self.start.clone();
        state.actor_states = parts(system).map(Arc::new).collect();
        state = self.model.next_state(&state, ActorModelAction::Timeout(id_of(action.actor()), action))?;
        while let Some(envelope) = state.network.iter_deliverable().next() {
            let (src, dst, msg) = (envelope.src, envelope.dst, envelope.msg.clone());
            state = self.model.next_state(&state, ActorModelAction::Deliver { src, dst, msg })?;
        }

        let mut next = system.clone();
        next.processes.clear();
        for part in state.actor_states {
            match Arc::unwrap_or_clone(part) {
                Part::Database(database) => next.database = database,
                Part::Network(network) => next.network = network,
                Part::Process(process) => next.processes.push(process),
            }
        }
        Some(next)
    }
}

impl Actor for Role {
    type Msg = Shared<(Address, Message)>;
    type Timer = Action;
    type State = Part;
    type Storage = ();
    type Random = ();

    fn on_start(&self, _: Id, _: &Option<()>, _: &mut Out<Self>) -> Part {
        self.start.clone()
    }

    fn on_timeout(&self, id: Id, part: &mut Cow<Part>, &action: &Action, out: &mut Out<Self>) {
        self.run(id, out, |context| match part.to_mut() {
            Part::Database(this) => Behaviour::act(this, action, context),
            Part::Network(this) => Behaviour::act(this, action, context),
            Part::Process(this) => Behaviour::act(this, action, context),
        });
    }

    fn on_msg(&self, id: Id, part: &mut Cow<Part>, _: Id, letter: Self::Msg, out: &mut Out<Self>) {
        let (from, message) = (*letter).clone();
        self.run(id, out, |context| match part.to_mut() {
            Part::Database(this) => Behaviour::receive(this, from, message, context),
            Part::Network(this) => Behaviour::receive(this, from, message, context),
            Part::Process(this) => Behaviour::receive(this, from, message, context),
        });
    }
}

impl Role {
    fn run(&self, id: Id, out: &mut Out<Self>, handler: impl FnOnce(&mut Context)) {
        let mut outbox = Vec::new();
        handler(&mut Context { setup: &self.setup, me: address_of(id), outbox: &mut outbox });
        for envelope in outbox {
            out.send(id_of(envelope.to), Shared::new((envelope.from, envelope.message)));
        }
    }
}

fn parts(system: &System) -> impl Iterator<Item = Part> {
    let fixed = [Part::Database(system.database.clone()), Part::Network(system.network.clone())];
    fixed.into_iter().chain(system.processes.iter().cloned().map(Part::Process))
}

fn id_of(address: Address) -> Id {
    Id::from(match address {
        Address::Database => 0,
        Address::Network => 1,
        Address::Process(who) => who + 2,
    })
}

fn address_of(id: Id) -> Address {
    match usize::from(id) {
        0 => Address::Database,
        1 => Address::Network,
        place => Address::Process(place - 2),
    }
}
