//! Sizes and counts as people read them.

use itertools::Itertools;
use unit_prefix::NumberPrefix;

/// Such as `22.50 KiB`.
pub(crate) fn bytes(count: u64) -> String {
    match NumberPrefix::binary(count as f64) {
        NumberPrefix::Standalone(number) => format!("{number} B"),
        NumberPrefix::Prefixed(prefix, number) => format!("{number:.2} {prefix}B"),
    }
}

/// Such as `83,183`.
pub(crate) fn count(count: u64) -> String {
    count.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// The start of a list, and how many items follow.
pub(crate) fn first_few(items: impl ExactSizeIterator<Item = impl std::fmt::Display>) -> String {
    const MOST_SHOWN: usize = 6;
    match items.len() {
        0 => "nothing".into(),
        1..=MOST_SHOWN => items.format(", ").to_string(),
        count => format!("{} and {} more", items.take(MOST_SHOWN).format(", "), count - MOST_SHOWN),
    }
}
