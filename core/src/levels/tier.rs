//! An atom's place in the alternation of unclaimed and claimed work.

/// A level, and a side of it. Tiers run in this order: the unclaimed atoms of level 0, its claimed atoms, the
/// unclaimed atoms of level 1, and so on. Along an edge the tier never falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tier(u32);

impl Tier {
    /// The unclaimed side of level 0, where inputs and constants are.
    pub(crate) const FIRST: Self = Self::unclaimed(0);

    pub(crate) const fn unclaimed(level: usize) -> Self {
        Self(2 * level as u32)
    }

    #[inline]
    pub(crate) fn level(self) -> usize {
        self.0 as usize / 2
    }

    #[inline]
    pub(crate) fn is_claimed(self) -> bool {
        self.0 % 2 == 1
    }

    /// How many claimed tiers there are up to this one, itself included.
    pub(crate) fn claimed_so_far(self) -> usize {
        self.level() + usize::from(self.is_claimed())
    }

    /// The first tier of the given side that is not before this one.
    #[inline]
    pub(crate) fn at_or_after(self, is_claimed: bool) -> Self {
        Self(self.0 + u32::from(self.is_claimed() != is_claimed))
    }

    /// The last tier of the given side that is not after this one.
    #[inline]
    pub(crate) fn at_or_before(self, is_claimed: bool) -> Self {
        debug_assert!(self > Self::FIRST || !is_claimed, "no claimed tier comes before the first");
        Self(self.0 - u32::from(self.is_claimed() != is_claimed))
    }

    /// The same side of the next level.
    pub(crate) fn next_level(self) -> Self {
        Self(self.0 + 2)
    }

    /// The same side of the level before, or itself at level 0.
    pub(crate) fn previous_level(self) -> Self {
        self.0.checked_sub(2).map_or(self, Self)
    }

    /// Its position in the order of tiers.
    pub(super) fn position(self) -> usize {
        self.0 as usize
    }
}
