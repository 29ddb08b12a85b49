//! Reading the structs that grow, and owning the state that some of them hold.

use std::mem::offset_of;

use crate::abi::*;
use crate::codec::zero_extended;

/// A struct that starts with a [`SubgraftHeader`], and for which all zeroes are valid.
pub(super) trait Table: Copy {
    const NAME: &str;
    /// Its size in version 1.0.
    const FIRST_SIZE: usize;
}

macro_rules! tables {
    ($($table:ident ends in $last:ident: $ty:ty;)*) => {$(
        impl Table for $table {
            const NAME: &str = stringify!($table);
            const FIRST_SIZE: usize = offset_of!($table, $last) + size_of::<$ty>();
        }
    )*};
}

tables! {
    SubgraftBackend ends in compile: fn();
    SubgraftProperty ends in post_partition: fn();
    SubgraftSelector ends in token: fn();
    SubgraftKernel ends in run: fn();
    SubgraftGrouping ends in units: SubgraftList<SubgraftUnit>;
    SubgraftLimits ends in gain: *const SubgraftGain;
    SubgraftFusedNode ends in attributes: SubgraftList<SubgraftAttribute>;
}

/// A copy of `table`, which is null or as long as its header says. What an older plugin lacks is zero.
pub(super) unsafe fn read<T: Table>(table: *const T) -> Result<T, String> {
    let name = T::NAME;
    // SAFETY: every table starts with a header.
    let header = unsafe { table.cast::<SubgraftHeader>().as_ref() };
    let &SubgraftHeader { size, major, minor } = header.ok_or_else(|| format!("the {name} is NULL"))?;
    if major != SUBGRAFT_MAJOR {
        return Err(format!(
            "the {name} is of version {major}.{minor}, and this host loads only version {SUBGRAFT_MAJOR}"
        ));
    }
    if (size as usize) < T::FIRST_SIZE {
        return Err(format!("the {name} has {size} bytes, fewer than the {} of version 1.0", T::FIRST_SIZE));
    }
    // SAFETY: the same contract.
    Ok(unsafe { zero_extended(table) })
}

/// Like [`read`], for a table of hooks. `parts` gives its state, and whether it has the `required` hook.
pub(super) unsafe fn take<T: Table>(
    table: *const T,
    required: &str,
    parts: fn(&T) -> (SubgraftState, bool),
) -> Result<(T, Held), String> {
    // SAFETY: the same contract.
    let table = unsafe { read(table) }?;
    let (state, has_required) = parts(&table);
    let state = Held(state);
    if has_required { Ok((table, state)) } else { Err(format!("the {}'s `{required}` is NULL", T::NAME)) }
}

/// The only owner of a plugin's state. It must drop before its library.
pub(super) struct Held(pub(super) SubgraftState);

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(release) = self.0.release {
            // SAFETY: the plugin gave this function for this data.
            unsafe { release(self.0.data) }
        }
    }
}
