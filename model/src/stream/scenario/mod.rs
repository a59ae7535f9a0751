//! Runs written as text, one step a line. `docs/scenarios.md` defines the language.

mod counterexample;
mod parse;
mod replay;
mod resolve;
mod step;

pub use counterexample::Counterexample;
pub use replay::{Frame, Replay};
pub(super) use step::Step;

use super::{Mutant, Setup, Who};
use crate::ScenarioError;

/// A parsed scenario.
///
/// ```
/// use plimsoll_model::stream::Scenario;
///
/// let scenario: Scenario = "writers a b\nreserve a\nreserve b\ncommit b 3".parse()?;
/// let frames = scenario.replay().collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(frames[2].safe.get(), 1);
/// # Ok::<(), plimsoll_model::ScenarioError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scenario {
    setup: Setup,
    lines: Vec<Line>,
}

#[derive(Clone, Debug)]
struct Line {
    number: usize,
    /// Without its comment, and with single spaces.
    text: String,
    content: Content,
}

#[derive(Clone, Debug)]
enum Content {
    Step(Step),
    /// Of a node, or of the ground truth.
    Expect(Option<Who>, Vec<(&'static str, i64)>),
}

impl Scenario {
    /// The same steps, taken by a mutant or by the real protocol.
    pub fn with_mutant(mut self, mutant: Option<Mutant>) -> Self {
        self.setup.mutant = mutant;
        self
    }
}
