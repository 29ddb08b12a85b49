//! Timing for the benchmarks.

use std::hint::black_box;
use std::time::{Duration, Instant};

/// The shortest of several runs. Making the input and dropping the result are not timed.
pub fn best<I, O>(runs: usize, input: impl Fn() -> I, work: impl Fn(I) -> O) -> Duration {
    let time = |_| {
        let input = black_box(input());
        let start = Instant::now();
        let _result = black_box(work(input));
        start.elapsed()
    };
    (0..runs).map(time).min().unwrap_or_default()
}
