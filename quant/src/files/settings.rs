//! The user's settings for single layers, from a TOML file.

use std::str::FromStr;

use graph::{Graph, Interval, Node, ValueMap};
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::analysis::Groups;
use crate::options::Override;
use crate::{Error, Options, Precision, Target};

const FORMAT: u32 = 1;

/// Rules in the file's order. Where several set the same thing for a layer, the last one wins.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    format: Option<u32>,
    #[serde(default, rename = "rule")]
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    layer: Option<String>,
    operator: Option<String>,
    activations: Option<Precision>,
    weight_bits: Option<u32>,
    range: Option<[f64; 2]>,
}

impl FromStr for Settings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let settings: Self = toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        if let Some(format) = settings.format.filter(|&format| format != FORMAT) {
            return Err(format!("the settings have format {format}, and this tosaic reads format {FORMAT}"));
        }
        for (number, rule) in (1..).zip(&settings.rules) {
            rule.validate().map_err(|problem| format!("rule {number} {problem}"))?;
        }
        Ok(settings)
    }
}

impl Settings {
    pub(crate) fn overrides(
        &self,
        graph: &Graph,
        groups: &Groups,
        target: &dyn Target,
    ) -> Result<ValueMap<Override>, Error> {
        let mut overrides = graph.table(Override::default());
        for (number, rule) in (1..).zip(&self.rules) {
            rule.apply(&format!("rule {number} of the settings"), graph, groups, target, &mut overrides)?;
        }
        Ok(overrides)
    }
}

impl Rule {
    fn validate(&self) -> Result<(), String> {
        let bits = Options::WEIGHT_BITS;
        Err(match *self {
            Self { layer: None, operator: None, .. } => "needs a `layer` or an `operator`".to_owned(),
            Self { activations: None, weight_bits: None, range: None, .. } => {
                "sets none of `activations`, `weight_bits` and `range`".to_owned()
            }
            Self { weight_bits: Some(wanted), .. } if !bits.contains(&wanted) => {
                format!("has `weight_bits = {wanted}`; {}", Options::WEIGHT_BITS_ADVICE)
            }
            Self { range: Some([low, high]), .. }
                if !(low < high && Interval::new(low, high).is_bounded()) =>
            {
                format!("has `range = [{low}, {high}]`; give two finite numbers, the lower one first")
            }
            _ => return Ok(()),
        })
    }

    fn apply(
        &self,
        title: &str,
        graph: &Graph,
        groups: &Groups,
        target: &dyn Target,
        overrides: &mut ValueMap<Override>,
    ) -> Result<(), Error> {
        if let Some(precision) = self.activations.filter(|&precision| !target.has(precision)) {
            return Err(Error::Lacking {
                problem: format!("{title} asks for {precision}, which the target lacks"),
                precision,
            });
        }
        let units = self.units(title, graph, groups)?;
        for (id, unit) in units.iter().filter(|(_, unit)| unit.is_some()) {
            overrides[id].weight_bits = self.weight_bits.or(overrides[id].weight_bits);
            let shared = &mut overrides[groups.leader[id]];
            shared.precision = self.activations.or(shared.precision);
            // A range is about what a layer gives out, and not about the values inside it.
            if graph.is_output(id) || groups.readers[id].iter().any(|&reader| units[reader] != *unit) {
                shared.range = self.range.map(|[low, high]| Interval::new(low, high)).or(shared.range);
            }
        }
        Ok(())
    }

    /// For each float value that the rule matches, the module or the exported node that it matches it as.
    fn units<'g>(
        &self,
        title: &str,
        graph: &'g Graph,
        groups: &Groups,
    ) -> Result<ValueMap<Option<&'g str>>, Error> {
        let unit =
            |(id, node): (_, &'g Node)| groups.roles[id].is_computed_float().then_some(&*node.origin.node);
        let mut units: ValueMap<_> = graph.nodes().map(unit).collect();
        let mut narrow = |key: &str, pattern: &Option<String>, names: fn(&'g Node) -> Vec<&'g str>| {
            let Some(pattern) = pattern.as_deref().map(str::trim) else { return Ok(()) };
            let candidates: Vec<_> = graph.nodes().filter(|&(id, _)| units[id].is_some()).collect();
            let wildcards = WildMatch::new(pattern);
            for &(id, node) in &candidates {
                let name = names(node).into_iter().find(|name| !name.is_empty() && wildcards.matches(name));
                units[id] = if self.operator.is_some() { name.and(units[id]) } else { name };
            }
            if candidates.iter().any(|&(id, _)| units[id].is_some()) {
                return Ok(());
            }
            let problem = format!("{title} has `{key} = {pattern:?}`, which matches no layer");
            Err(Error::misspelt(problem, pattern, candidates.iter().flat_map(|(_, node)| names(node))))
        };
        narrow("layer", &self.layer, layer_names)?;
        narrow("operator", &self.operator, operator_names)?;
        Ok(units)
    }
}

/// The module's path, the paths of the modules around it, and the node's name.
fn layer_names(node: &Node) -> Vec<&str> {
    let path = &*node.origin.layer;
    path.match_indices('.').map(|(end, _)| &path[..end]).chain([path, &node.origin.node]).collect()
}

/// The exported operator, with and without `aten.`, and the core operator.
fn operator_names(node: &Node) -> Vec<&str> {
    let exported = &*node.origin.operator;
    vec![exported, exported.trim_start_matches("aten."), node.op.name()]
}
