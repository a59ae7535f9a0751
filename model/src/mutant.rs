//! One list of the known-bad variants, of streams, of their safeguards and of rooms.

use std::fmt;
use std::str::FromStr;

use crate::{room, safeguard, stream};

/// One rule, broken on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mutant {
    /// A rule of the stream.
    Stream(stream::Mutant),
    /// A rule of a stream's safeguards.
    Safeguard(safeguard::Mutant),
    /// A rule of rooms.
    Room(room::Mutant),
}

impl Mutant {
    /// Every mutant.
    pub fn all() -> impl Iterator<Item = Self> {
        let of_streams = stream::Mutant::ALL.iter().copied().map(Self::Stream);
        let of_safeguards = safeguard::Mutant::ALL.iter().copied().map(Self::Safeguard);
        of_streams.chain(of_safeguards).chain(room::Mutant::ALL.iter().copied().map(Self::Room))
    }

    /// Its name, such as `no-floor`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Stream(mutant) => mutant.name(),
            Self::Safeguard(mutant) => mutant.name(),
            Self::Room(mutant) => mutant.name(),
        }
    }

    /// The name of the invariant under which the checker catches it.
    pub const fn breaks(self) -> &'static str {
        match self {
            Self::Stream(mutant) => mutant.breaks().name(),
            Self::Safeguard(mutant) => mutant.breaks().name(),
            Self::Room(mutant) => mutant.breaks().name(),
        }
    }

    /// What it does wrong, in a sentence.
    pub const fn mistake(self) -> &'static str {
        match self {
            Self::Stream(mutant) => mutant.mistake(),
            Self::Safeguard(mutant) => mutant.mistake(),
            Self::Room(mutant) => mutant.mistake(),
        }
    }
}

impl From<safeguard::Mutant> for Mutant {
    fn from(mutant: safeguard::Mutant) -> Self {
        Self::Safeguard(mutant)
    }
}

impl From<room::Mutant> for Mutant {
    fn from(mutant: room::Mutant) -> Self {
        Self::Room(mutant)
    }
}

/// No mutant has that name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no mutant has that name; `plimsoll mutants` lists them")]
#[non_exhaustive]
pub struct UnknownMutant;

impl FromStr for Mutant {
    type Err = UnknownMutant;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::all().find(|mutant| mutant.name() == name).ok_or(UnknownMutant)
    }
}

impl fmt::Display for Mutant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The mutants of one model, for the `Invariant` that is in scope.
macro_rules! mutants {
    ($($variant:ident, $name:literal, $breaks:ident, $mistake:literal;)*) => {
        /// One rule, broken on purpose.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Mutant {
            $(#[doc = $mistake] $variant,)*
        }

        impl Mutant {
            /// Every mutant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name, in lowercase with hyphens.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The invariant under which the checker catches it.
            pub const fn breaks(self) -> Invariant {
                match self { $(Self::$variant => Invariant::$breaks,)* }
            }

            /// What it does wrong, in a sentence.
            pub const fn mistake(self) -> &'static str {
                match self { $(Self::$variant => $mistake,)* }
            }
        }

        impl std::fmt::Display for Mutant {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use mutants;
