//! C identifiers and strings from the user's names.

use std::collections::HashSet;
use std::path::Path;

use itertools::Itertools;

use crate::error::{Error, Result};

/// The prefix of everything that the sources declare, and the header's name as `#include` gives it.
pub(super) fn of_model(path: &Path) -> Result<(String, String)> {
    let can_be_included = |stem: &&str| !stem.contains(|c: char| c.is_control() || "\"'\\?".contains(c));
    let stem = path.file_stem().and_then(|stem| stem.to_str()).filter(can_be_included).ok_or_else(|| {
        Error::new(format!("C cannot include a header that is named like {}", path.display()))
            .help("choose a name without quotes, backslashes or question marks")
    })?;
    let name = words(stem);
    let name = if name.starts_with(char::is_alphabetic) { name } else { words(&format!("model {name}")) };
    Ok((name, format!("{stem}.h")))
}

/// The end of an identifier for each name. Where one is taken or empty, the port's number is added.
pub(super) fn distinct<'n>(names: impl Iterator<Item = &'n str>) -> Vec<String> {
    let mut taken = HashSet::from([String::new()]);
    let claim = |(number, name): (usize, &str)| {
        let mut identifier = words(name);
        while !taken.insert(identifier.clone()) {
            identifier = words(&format!("{identifier} {number}"));
        }
        identifier
    };
    names.enumerate().map(claim).collect()
}

/// A string literal. Only what can mean nothing else to a compiler or to the templates stands for itself.
pub(super) fn string(text: &str) -> String {
    let written = |byte: u8| match byte.is_ascii_alphanumeric() || b" _-.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(written).format(""))
}

/// Lower case, and never an underscore at an end or beside another, which C and C++ reserve.
fn words(text: &str) -> String {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .join("_")
        .to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_named_after_its_file() {
        let name = |path: &str| of_model(path.as_ref()).map(|(name, _)| name).ok();
        assert_eq!(name("out/Wake-Word v2.c").unwrap(), "wake_word_v2");
        assert_eq!(name("3d__net.c").unwrap(), "model_3d_net");
        assert_eq!(name("模型.c").unwrap(), "model");
        assert_eq!(name("a\"b.c"), None);
    }

    #[test]
    fn a_string_cannot_end_early() {
        assert_eq!(string("Sram_Only"), r#""Sram_Only""#);
        assert_eq!(string("a\"\\?@é1"), r#""a\042\134\077\100\303\2511""#);
    }

    #[test]
    fn ports_that_read_alike_stay_apart() {
        let names = ["a.b", "A_B", "a_b_1", "*/", "größe"];
        assert_eq!(distinct(names.into_iter()), ["a_b", "a_b_1", "a_b_1_2", "3", "gr_e"]);
    }
}
