//! Matching a saved plan with a graph.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use graph::{Diagnostic, Graph, ValueId, ValueMap};
use itertools::Itertools;

use super::first_format;
use super::saved::{FIRST_FORMAT, SavedGains, SavedPlan, SavedValue, SavedWeights, checksum};
use crate::analysis::{Groups, WideValues};
use crate::options::Override;
use crate::transform::{Gains, Transforms, channel_groups};
use crate::weights::least_scale;
use crate::{Error, Finding, Plan, Precision, Quantization, Remedy, Support, Target, Weights};

pub(crate) struct Replay<'a> {
    saved: &'a SavedPlan,
    ids: BTreeMap<String, ValueId>,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(saved: &'a SavedPlan, graph: &Graph, groups: &Groups) -> Self {
        let ids = if saved.format == FIRST_FORMAT {
            first_format::names(graph, groups)
                .iter()
                .filter_map(|(id, name)| Some((name.clone()?, id)))
                .collect()
        } else {
            let keys = graph.keys();
            let stored = keys.iter().filter(|&(id, _)| groups.roles[id].is_computed_float());
            stored.map(|(id, key)| (key.to_string(), id)).collect()
        };
        Self { saved, ids }
    }

    /// `None` for a value of this model that the passes no longer keep.
    fn find(&self, graph: &Graph, name: &str) -> Result<Option<ValueId>, Error> {
        let found = self.ids.get(name).copied();
        if found.is_some() || self.saved.format != FIRST_FORMAT && graph.knows_key(name) {
            return Ok(found);
        }
        let problem = format!("the plan names `{name}`, which this model does not have");
        Err(Error::misspelt(problem, name, self.ids.keys().map(String::as_str)))
    }

    pub(crate) fn overrides(
        &self,
        graph: &Graph,
        groups: &Groups,
        target: &dyn Target,
    ) -> Result<ValueMap<Override>, Error> {
        let mut overrides = graph.table(Override::default());
        let wide = WideValues::new(graph, groups, target);
        for &SavedValue { ref name, precision, scale, zero_point, .. } in &self.saved.values {
            let refuse = |problem: &str| Err(Error::invalid(format!("in the plan, `{name}` {problem}")));
            let Some(leader) = self.find(graph, name)?.map(|id| groups.leader[id]) else { continue };
            let is_possible_here = precision == Precision::Int16
                && groups.int16_support(graph, leader, target) != Support::Lacking;
            if !target.has(precision) && !is_possible_here {
                let problem = format!("in the plan, `{name}` is {precision}, which the target lacks");
                return Err(Error::Lacking { problem, precision });
            }
            if precision == Precision::Int32 && !wide.possible[leader] {
                return refuse("is int32, which only squares and their sums can be");
            }
            let quantization = match (precision.width(), scale, zero_point.unwrap_or(0)) {
                (None, ..) => None,
                (Some(width), Some(scale), zero_point) => Some(Quantization::new(width, scale, zero_point)),
                (Some(_), None, _) => return refuse("has no `scale`"),
            };
            if let Some(Err(problem)) = quantization.map(Quantization::validate) {
                return refuse(problem);
            }
            let given = Override { precision: Some(precision), quantization, ..Override::default() };
            if std::mem::replace(&mut overrides[leader], given).precision.is_some() {
                return refuse("is given twice, or shares its quantization with a value that is given too");
            }
        }
        for state in &graph.states {
            let [before, after] =
                [state.before, state.after].map(|id| overrides[groups.leader[id]].quantization);
            if before.zip(after).is_some_and(|(before, after)| before != after) {
                return Err(Error::invalid(format!(
                    "in the plan, the state `{}` is read with one quantization and written with another",
                    state.name
                )));
            }
        }
        Ok(overrides)
    }

    pub(crate) fn transforms(&self, graph: &Graph, groups: &Groups) -> Result<Transforms, Error> {
        let channel_groups = channel_groups(graph, groups);
        let group_of: BTreeMap<_, _> =
            channel_groups.iter().flat_map(|tied| tied.iter().map(move |&id| (id, tied))).collect();
        let mut gains = Gains::new();
        for SavedGains { name, channels } in &self.saved.gains {
            let Some(id) = self.find(graph, name)? else { continue };
            let fits = graph[id].ty.shape.last() == Some(&channels.len())
                && channels.iter().all(|&gain| gain.is_normal() && gain > 0.0);
            let tied = group_of.get(&id).filter(|_| fits).ok_or_else(|| Error::Invalid {
                problem: format!("in the plan, the gains of `{name}` do not fit this model"),
                remedy: Some(Remedy::CalibrateAgain),
            })?;
            gains.extend(tied.iter().map(|&id| (id, channels.clone())));
        }
        Ok(Transforms { restructuring: self.saved.restructuring.clone(), gains })
    }

    /// Puts the saved weights in the place of freshly rounded ones, and warns where that cannot be.
    pub(crate) fn restore_weights(&self, graph: &Graph, plan: &mut Plan) -> Result<Vec<Finding>, Error> {
        let mut warnings = Vec::new();
        for SavedWeights { name, checksum: saved_checksum, scales, bias, codes, fine_codes } in
            &self.saved.weights
        {
            let Some(id) = self.find(graph, name)? else { continue };
            let Some(fresh) = plan.weights.get_mut(&id) else { continue };
            let decode = |text| {
                BASE64_STANDARD.decode(text).map_err(|error| {
                    Error::invalid(format!("in the plan, the codes of `{name}` are damaged: {error}"))
                })
            };
            let (codes, fine_codes) = (decode(codes)?, decode(fine_codes)?);
            let sized = codes.len() == fresh.codes.len()
                && [0, codes.len()].contains(&fine_codes.len())
                && [scales, bias, &fresh.bias].iter().map(|list| list.len()).all_equal();
            let usable = |(&scale, &bias): (&f64, &f64)| {
                // The correction of a bias is small, but may take it a little past the limit.
                scale.is_finite()
                    && bias.is_finite()
                    && 1.5 * scale >= least_scale(graph, &plan.values, id, bias)
            };
            let problem = if !sized || *saved_checksum != checksum(graph, id) {
                "has other weights than when the plan was saved"
            } else if !scales.iter().zip(bias).all(usable) {
                "has weights in the plan that do not suit the scales around it"
            } else {
                *fresh = Weights {
                    codes: bytemuck::cast_slice(&codes).to_vec(),
                    fine_codes: bytemuck::cast_slice(&fine_codes).to_vec(),
                    scales: scales.clone(),
                    bias: bias.clone(),
                };
                continue;
            };
            let problem = format!("{problem}, so they were rounded afresh, to 8 bits and without data");
            warnings.push(Finding::with_remedy(
                Diagnostic::new(&graph[id].origin, problem),
                Remedy::CalibrateAgain,
            ));
        }
        Ok(warnings)
    }
}
