//! Between Rust's types and the ABI's. The host and a Rust plugin share it, each in both directions.
//!
//! Whatever reads the ABI's types is `unsafe`, with one contract: their pointers are as the header says.

mod arena;
mod decode;
mod encode;
mod terms;
mod weights;

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ptr;

pub(crate) use arena::Encoder;
pub(crate) use decode::{Decoder, dims, ids, op};
use subgraft::graph::Id;
pub(crate) use terms::{read_grouping, read_limits};

use crate::abi::{
    SUBGRAFT_MAJOR, SUBGRAFT_MINOR, SUBGRAFT_NONE, SubgraftHeader, SubgraftList, SubgraftSpan, SubgraftState,
    SubgraftText,
};

/// How the ABI says that a graph is in MXNet's dialect: it imports this first. No ONNX domain has a colon.
const MXNET_IMPORT: (&str, i64) = (":mxnet", 1);

/// A list that is on the stack while it is short.
pub(crate) type Few<T> = smallvec::SmallVec<[T; 8]>;

#[inline]
pub(crate) fn raw_id(id: impl Id) -> u32 {
    id.index() as u32
}

#[inline]
pub(crate) fn id<I: Id>(raw: u32) -> I {
    I::from_index(raw as usize)
}

#[inline]
pub(crate) fn optional_id<I: Id>(raw: u32) -> Option<I> {
    (raw != SUBGRAFT_NONE).then(|| id(raw))
}

/// A copy of `table`, which starts with a header and for which zeroes are valid. What an older side lacks is zero.
pub(crate) unsafe fn zero_extended<T>(table: *const T) -> T {
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: neither side is shorter than what is copied, and zeroes are valid for the rest.
    unsafe {
        let size = (*table.cast::<SubgraftHeader>()).size as usize;
        copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(table.cast(), size.min(size_of::<T>()));
        copy.assume_init()
    }
}

impl SubgraftHeader {
    pub(crate) const fn of<T>() -> Self {
        Self { size: size_of::<T>() as u32, major: SUBGRAFT_MAJOR, minor: SUBGRAFT_MINOR }
    }
}

impl SubgraftState {
    pub(crate) const EMPTY: Self = Self { data: ptr::null_mut(), release: None };
}

impl SubgraftSpan {
    #[inline]
    pub(crate) fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl<T> SubgraftList<T> {
    pub(crate) const NULL: Self = Self { data: ptr::null(), len: 0 };

    pub(crate) unsafe fn get<'a>(self) -> &'a [T] {
        // SAFETY: the module's contract.
        if self.data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.data, self.len) } }
    }
}

impl<T> From<&[T]> for SubgraftList<T> {
    fn from(items: &[T]) -> Self {
        Self { data: items.as_ptr(), len: items.len() }
    }
}

impl SubgraftText {
    pub(crate) const NULL: Self = Self { data: ptr::null(), len: 0 };

    #[inline]
    unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the module's contract.
        unsafe { SubgraftList { data: self.data.cast(), len: self.len }.get() }
    }

    /// Text from a plugin, which may be anything.
    pub(crate) unsafe fn lossy<'a>(self) -> Cow<'a, str> {
        // SAFETY: the module's contract.
        String::from_utf8_lossy(unsafe { self.bytes() })
    }

    /// Text from the host, which is UTF-8.
    #[inline]
    pub(crate) unsafe fn get<'a>(self) -> &'a str {
        // SAFETY: the module's contract.
        unsafe { str::from_utf8_unchecked(self.bytes()) }
    }

    pub(crate) fn optional(self) -> Option<Self> {
        (!self.data.is_null()).then_some(self)
    }
}

impl From<&str> for SubgraftText {
    #[inline]
    fn from(text: &str) -> Self {
        Self { data: text.as_ptr().cast(), len: text.len() }
    }
}

impl From<Option<&str>> for SubgraftText {
    fn from(text: Option<&str>) -> Self {
        text.map_or(Self::NULL, Self::from)
    }
}
