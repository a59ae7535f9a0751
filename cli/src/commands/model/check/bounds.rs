//! The flags that describe a world of one's own.

use plimsoll_model::stream::{Fault, World};

/// Without any of these, the suite runs.
#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Bounds of a single world (default: 2 writers, 3 IDs, or the mutant's world)")]
#[group(id = "bounds", multiple = true)]
pub struct Bounds {
    /// Writers at the start
    #[arg(long, value_name = "N")]
    writers: Option<usize>,
    /// Readers
    #[arg(long, value_name = "N")]
    readers: Option<usize>,
    /// Writers that join midway
    #[arg(long, value_name = "N")]
    joiners: Option<usize>,
    /// IDs in all
    #[arg(long, value_name = "N")]
    ids: Option<u32>,
    /// Writes that each writer has in progress at once
    #[arg(long, value_name = "N")]
    at_once: Option<usize>,
    /// The most IDs in one request
    #[arg(long, value_name = "N")]
    batch: Option<u32>,
    /// Values that the sequence may burn
    #[arg(long, value_name = "N")]
    gaps: Option<u32>,
    /// Old announcements that the network holds at once
    #[arg(long, value_name = "N")]
    delayed: Option<usize>,
    /// Roster statements that the network holds at once
    #[arg(long, value_name = "N")]
    late: Option<usize>,
    /// Rows in a page, for reads in separate steps
    #[arg(long, value_name = "N")]
    page: Option<usize>,
    /// Any of: crash, pause, lost-grant, lost-commit, late-statement, cancel, leave, reader-restart,
    /// store-crash, timeout
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    faults: Vec<Fault>,
    /// How many faults may strike in one run
    #[arg(long, value_name = "N")]
    strikes: Option<u32>,
    /// Further behaviour
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    with: Vec<Feature>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Feature {
    Direct,
    Keyed,
    Polling,
    Rejoining,
    Recording,
    Lean,
    Sampling,
    Receipts,
    NoBus,
    NoSymmetry,
}

impl Bounds {
    pub fn are_given(&self) -> bool {
        *self != Self::default()
    }

    pub fn applied_to(&self, mut world: World) -> World {
        macro_rules! set {
            ($($field:ident),*) => { $(world.$field = self.$field.unwrap_or(world.$field);)* };
        }
        set!(writers, readers, joiners, ids, at_once, batch, gaps, delayed, late, strikes);
        world.page = self.page.or(world.page);
        if !self.faults.is_empty() {
            world.faults.clone_from(&self.faults);
        }
        for feature in &self.with {
            match feature {
                Feature::Direct => world.direct = true,
                Feature::Keyed => world.keyed = true,
                Feature::Polling => world.polling = true,
                Feature::Rejoining => world.rejoining = true,
                Feature::Recording => world.recording = true,
                Feature::Lean => world.lean = true,
                Feature::Sampling => world.sampling = true,
                Feature::Receipts => world.receipts = true,
                Feature::NoBus => (world.bus, world.polling) = (false, true),
                Feature::NoSymmetry => world.symmetry = false,
            }
        }
        world
    }
}
