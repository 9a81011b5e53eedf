//! A comparison as one page that needs no script and no other file. `maud` escapes the user's names.

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::text::{FIRST_FIGURE, TITLES, decibels, percent, short, span};
use super::{Comparison, LayerReport, Table};
use crate::interface::LayerCycles;
use crate::tally::{EXACT_DB, Histogram};
use crate::units;

/// The size of a histogram or a table's curve, in its own units.
const SMALL: [f64; 2] = [256.0, 96.0];

impl Comparison {
    /// A self-contained page with the error along the network, each layer's values against its range, and each
    /// lookup table's curve.
    pub fn to_html(&self, title: &str) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body {
                    h1 { (title) }
                    p { "Against float, over " (self.samples) " samples. A higher SQNR is better: 6 dB is one bit." }
                    @for note in &self.notes { p.note { (note) } }
                    h2 { "Outputs" }
                    (self.output_cards())
                    @if !self.layers.is_empty() {
                        h2 { "Error along the network" }
                        p { span.own { "●" } " the error that a layer adds itself " span.total { "━" } " all error so far" }
                        (self.error_chart())
                        h2 { "Layers, worst first" }
                        @if let Some(cycles) = &self.cycles {
                            p { "Cycles are " (cycles.by) "'s estimate for the whole layer, also where that has several steps." }
                        }
                        (self.layer_table())
                        h2 { "Values against their ranges" }
                        p { "Float values, counted on a logarithmic scale. The shaded band is the range that the codes cover. " "Values outside it count as clipped only where the next layer can tell." }
                        .grid { @for layer in &self.layers { (layer.histogram_card()) } }
                    }
                    @if !self.tables.is_empty() {
                        h2 { "Lookup tables" }
                        p { "Output code against input code." }
                        .grid { @for table in &self.tables { (table.card()) } }
                    }
                }
            }
        };
        page.into_string()
    }

    fn output_cards(&self) -> Markup {
        html! { .grid { @for output in &self.outputs { figure {
            figcaption { b { (output.name) } }
            .headline { (decibels(output.sqnr_db)) }
            small {
                "largest error " (short(output.max_error))
                @for measure in output.measures() { " · " (measure) }
            }
        } } } }
    }

    fn error_chart(&self) -> Markup {
        let [left, right, top, bottom] = [56.0, 985.0, 12.0, 268.0];
        let layers = self.layers.iter().sorted_by_key(|layer| layer.position).collect_vec();
        let figures =
            layers.iter().flat_map(|layer| [layer.own_sqnr_db, layer.sqnr_db]).filter(|&db| db < EXACT_DB);
        let (low, high) = figures.minmax().into_option().unwrap_or_default();
        let (low, high) = ((low / 10.0).floor() as i32 * 10, (high / 10.0).floor() as i32 * 10 + 10);
        let x = |layer: &LayerReport| {
            round(left + (right - left) * (layer.position as f64 + 0.5) / layers.len() as f64)
        };
        let y = |db: f64| {
            round(bottom - (bottom - top) * ((db - f64::from(low)) / f64::from(high - low)).min(1.0))
        };
        html! { svg.chart viewBox="0 0 1000 300" role="img" aria-label="SQNR of each layer" {
            @for db in (low..=high).step_by(10) {
                line.rule x1=(left) x2=(right) y1=(y(db.into())) y2=(y(db.into())) {}
                text x=(left - 8.0) y=(y(db.into()) + 4.0) text-anchor="end" { (db) " dB" }
            }
            text x=(left) y="292" { "input" }
            text x=(right) y="292" text-anchor="end" { "output" }
            polyline.total points=(points(layers.iter().map(|layer| (x(layer), y(layer.sqnr_db))))) {}
            @for layer in layers.iter().filter(|layer| layer.own_sqnr_db < EXACT_DB) {
                a href={ "#layer-" (layer.position) } {
                    circle.own cx=(x(layer)) cy=(y(layer.own_sqnr_db)) r="4" {
                        title { (layer.layer) ": " (decibels(layer.own_sqnr_db)) }
                    }
                }
            }
        } }
    }

    fn layer_table(&self) -> Markup {
        html! { .scroll { table {
            tr {
                @for (column, title) in TITLES.iter().enumerate() { th.figure[column >= FIRST_FIGURE] { (title) } }
                @if self.cycles.is_some() { th.figure { "cycles" } }
            }
            @for layer in &self.layers { tr {
                td { a href={ "#layer-" (layer.position) } title=(layer.node) { (layer.layer) } }
                @for (column, cell) in layer.cells().iter().enumerate().skip(1) {
                    td.figure[column >= FIRST_FIGURE] { (cell) }
                }
                @if let Some(cycles) = &self.cycles { td.figure { (layer.cycles(cycles)) } }
            } }
        } } }
    }
}

impl LayerReport {
    /// With those of the layers that run as one with it, and their share of all.
    fn cycles(&self, all: &LayerCycles) -> String {
        let own: u64 =
            self.fused.iter().chain([&self.layer]).unique().filter_map(|name| all.layers.get(name)).sum();
        let total: u64 = all.layers.values().sum();
        if own > 0 {
            format!("{} ({:.1}%)", units::count(own), 100.0 * own as f64 / total as f64)
        } else {
            String::new()
        }
    }

    fn histogram_card(&self) -> Markup {
        let ([width, height], Histogram { low, high, counts }) = (SMALL, &self.histogram);
        let [from, to] =
            self.range.map(|value| round(width * (value.max(*low).min(*high) - low) / (high - low)));
        let tallest = counts.iter().map(|&count| (count as f64).ln_1p()).fold(1.0, f64::max);
        let bin_width = width / Histogram::BINS as f64;
        let tops = counts.iter().enumerate().flat_map(|(bin, &count)| {
            let y = height * (1.0 - (count as f64).ln_1p() / tallest);
            [bin, bin + 1].map(|edge| (edge as f64 * bin_width, y))
        });
        html! { figure id={ "layer-" (self.position) } {
            figcaption { b { (self.layer) } }
            svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label="histogram" {
                polygon.bars points=(points([(0.0, height)].into_iter().chain(tops).chain([(width, height)]))) {}
                rect.range x=(from) width=((to - from).max(1.0)) height=(height) {}
            }
            small.axis { span { (short(*low)) } span { (short(*high)) } }
            small { "range " (span(self.range)) " · " (percent(self.clipped)) " clipped · " (decibels(self.own_sqnr_db)) }
        } }
    }
}

impl Table {
    fn card(&self) -> Markup {
        let [width, height] = SMALL;
        let (low, high) = self.entries.iter().copied().minmax().into_option().unwrap_or_default();
        let curve = self.entries.iter().enumerate().map(|(index, entry)| {
            (
                width * index as f64 / self.entries.len() as f64,
                height * (high - entry) / (high - low).max(1.0),
            )
        });
        html! { figure {
            figcaption { b { (self.layer) } }
            svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label="curve" { polyline.total points=(points(curve)) {} }
            small { (self.entries.len()) " " (self.dtype) " entries, from " (low) " to " (high) }
        } }
    }
}

fn round(coordinate: f64) -> f64 {
    (coordinate * 10.0).round() / 10.0
}

fn points(points: impl Iterator<Item = (f64, f64)>) -> String {
    points.map(|(x, y)| format!("{},{}", round(x), round(y))).join(" ")
}
