//! docs/audio.md says what its commands print.

use std::fs;

use crate::support::{Project, arm, repository, succeed};

/// Calibration's last bits differ between processors. The figure in front of "dB" may move by one, the cycles and the
/// scale by a percent, and the largest error freely.
fn is_like(shown: &str, printed: &str) -> bool {
    let words = |line: &str| line.split_whitespace().map(|word| word.replace(',', "")).collect::<Vec<_>>();
    let (shown, printed) = (words(shown), words(printed));
    let same = |at: usize| match (shown[at].parse::<f64>(), printed[at].parse::<f64>()) {
        (Ok(a), Ok(b)) if shown.get(at + 1).is_some_and(|unit| unit == "dB") => (a - b).abs() <= 1.0,
        (Ok(a), Ok(b)) => shown[at - 1] == "error" || (a - b).abs() <= 0.01 * a.abs(),
        _ => shown[at] == printed[at],
    };
    shown.len() == printed.len() && (0..shown.len()).all(same)
}

#[test]
fn the_keyword_spotter_does_what_its_page_says() {
    let project = Project::empty();
    for name in ["model.pt2", "calibration.npz", "test.npz"] {
        project.copy_in(&format!("examples/keywords/{name}"), name);
    }
    let page = fs::read_to_string(repository("docs/audio.md")).unwrap().replace("\r\n", "\n");
    let blocks = |kind: &'static str| page.split("```").filter_map(move |block| block.strip_prefix(kind));
    project.write("narrow.toml", blocks("toml\n").collect::<String>());

    let mut printed = String::new();
    assert_eq!(blocks("console\n").count(), 2);
    for line in blocks("console\n").flat_map(str::lines) {
        match line.strip_prefix("$ tosaic ") {
            Some(command) => printed = succeed(project.command(command).env("PATH", arm::programs())),
            None => assert!(printed.lines().any(|own| is_like(line, own)), "no `{line}` in\n{printed}"),
        }
    }
}
