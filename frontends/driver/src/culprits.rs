//! Finding the few nodes of a long list that cause a failure, when each attempt costs a compilation.
//!
//! Galloping search finds both ends of the run that fails, and delta debugging thins it out. Only a list that was
//! seen to fail is ever kept, so the result fails even where a longer list may pass.

/// The most compilations that thinning may take.
const MOST_ATTEMPTS: usize = 32;

/// How many lengths in a row are tried for one that tells anything. A quantized convolution is six nodes.
const MOST_STEPS: usize = 6;

/// Some of `nodes`, in order, on which it still `fails`. It must on all of them. The `first` few are tried first.
///
/// `fails` gives None for a list that tells nothing, such as one that a backend refuses.
pub(crate) fn culprits<T: Copy>(nodes: &[T], first: usize, fails: impl Fn(&[T]) -> Option<bool>) -> Vec<T> {
    let end = least(first, nodes.len(), |end| fails(&nodes[..end]));
    let length = least(1, end, |length| fails(&nodes[end - length..end]));
    thin_out(nodes[end - length..end].to_vec(), |nodes| fails(nodes) == Some(true))
}

/// The least number above zero that passes a `test`, given that `most` does, and all greater than one that does.
fn least(first: usize, most: usize, test: impl Fn(usize) -> Option<bool>) -> usize {
    let mut too_low = 0;
    let mut enough = most;
    while enough - too_low > 1 {
        let doubled = if too_low == 0 { first } else { 2 * too_low };
        let start = if doubled < enough { doubled } else { too_low.midpoint(enough) };
        let end = enough.min(start + MOST_STEPS);
        match (start..end).find_map(|number| Some((number, test(number)?))) {
            Some((number, true)) => enough = number,
            Some((number, false)) => too_low = number,
            None => too_low = end - 1,
        }
    }
    enough
}

/// The first and the last of the `nodes` are known to be needed.
fn thin_out<T: Copy>(mut nodes: Vec<T>, fails: impl Fn(&[T]) -> bool) -> Vec<T> {
    let mut chunk = nodes.len().div_ceil(4);
    let mut start = 1;
    for _ in 0..MOST_ATTEMPTS {
        let last = nodes.len().saturating_sub(1);
        if start >= last {
            chunk /= 2;
            start = 1;
        }
        if chunk == 0 || last < 2 {
            break;
        }
        let end = (start + chunk).min(last);
        let without = [&nodes[..start], &nodes[end..]].concat();
        if fails(&without) { nodes = without } else { start = end }
    }
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_number_is_found_wherever_it_is() {
        for most in 1..40 {
            for wanted in 1..=most {
                assert_eq!(least(4, most, |number| Some(number >= wanted)), wanted);
                let in_threes = |number| (number % 3 == 0).then_some(number >= 3 * wanted);
                assert_eq!(least(1, 3 * most, in_threes), 3 * wanted);
            }
        }
    }

    #[test]
    fn only_the_needed_nodes_stay() {
        let needed = [0, 7, 8, 19];
        let fails = |nodes: &[i32]| needed.iter().all(|node| nodes.contains(node));
        assert_eq!(thin_out((0..20).collect(), fails), needed);
    }
}
