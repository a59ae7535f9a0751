//! The state of all actors together, and running an action on it in place.

use plimsoll_spec::stream::{Incarnation, Input, Node, Position, Positions, Roster};

use super::actors::{Behaviour, Context, Database, Envelope, Network, Process};
use super::{Action, Address, Message, Setup, Who};
use crate::shared::Shared;

/// A database, a network and the processes, at one instant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct System {
    pub(super) database: Shared<Database>,
    pub(super) network: Shared<Network>,
    pub(super) processes: Vec<Shared<Process>>,
}

impl System {
    /// The start: the first writers are in the roster, and they and the readers know it.
    pub fn new(setup: &Setup) -> Self {
        let database = Database::new(setup);
        let start = |who: Who| {
            let mut process = Process::down(setup);
            let roster = (*database.roster).clone();
            let context = &mut Context { setup, me: Address::Process(who), outbox: &mut Vec::new() };
            if let Some(tenant) = database.ledger.tenants.get(who) {
                process.step(Input::Joined { incarnation: tenant.incarnation, roster }, context);
            } else if setup.is_reader(who) {
                process.step(Input::Roster(roster), context);
            }
            Shared::new(process)
        };
        let processes = setup.everyone().map(start).collect();
        Self { database: Shared::new(database), network: Shared::new(Network::default()), processes }
    }

    /// Takes one step, which must be possible in this state.
    pub fn apply(&mut self, action: Action, setup: &Setup) {
        self.apply_watching(action, setup, |_, _, _| {});
    }

    /// Takes one step, and shows `watch` the sender, the receiver and the content of each message.
    pub fn apply_watching(
        &mut self,
        action: Action,
        setup: &Setup,
        mut watch: impl FnMut(Address, Address, &Message),
    ) {
        let mut outbox = Vec::new();
        let context = &mut Context { setup, me: action.actor(), outbox: &mut outbox };
        match context.me {
            Address::Database => Behaviour::act(&mut self.database, action, context),
            Address::Network => Behaviour::act(&mut self.network, action, context),
            Address::Process(who) => Behaviour::act(&mut self.processes[who], action, context),
        }
        while !context.outbox.is_empty() {
            let Envelope { from, to, message } = context.outbox.remove(0);
            watch(from, to, &message);
            context.me = to;
            match to {
                Address::Database => Behaviour::receive(&mut self.database, from, message, context),
                Address::Network => Behaviour::receive(&mut self.network, from, message, context),
                Address::Process(who) => Behaviour::receive(&mut self.processes[who], from, message, context),
            }
        }
    }

    /// The ground truth: just before the lowest open ID, or the sequence's value when none is open.
    pub fn safe(&self, setup: &Setup) -> Position {
        let lowest = self.database.open_writes(setup).map(|session| session.ids[0]).min();
        setup.position(lowest.map_or(self.database.ledger.sequence, |id| id - 1))
    }

    /// Where a process stands, unless it is down.
    pub fn positions(&self, who: Who) -> Option<Positions> {
        self.processes[who].positions()
    }

    /// A process's node, unless it is down.
    pub fn node(&self, who: Who) -> Option<&Node> {
        self.processes[who].node.as_ref()
    }

    /// The roster in the store.
    pub fn roster(&self) -> &Roster {
        &self.database.roster
    }

    /// The running process that writes as `incarnation`, or is about to hear that it does.
    pub(super) fn owner_of(&self, incarnation: Incarnation) -> Option<Who> {
        let owner = self.database.ledger.tenant(incarnation)?.owner;
        let joining = matches!(
            self.network.late_for(owner),
            Some(Message::Input(Input::Joined { incarnation: joined, .. })) if *joined == incarnation
        );
        (joining || self.processes[owner].incarnation() == Some(incarnation)).then_some(owner)
    }

    /// The processes that are running.
    pub(super) fn running(&self) -> impl Iterator<Item = (Who, &Process)> {
        let all = self.processes.iter().map(|process| &**process).enumerate();
        all.filter(|(_, process)| process.node.is_some())
    }
}
