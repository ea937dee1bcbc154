//! The learning curves beside the held-out results, as SVG.

use std::ops::Range;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use tapegrad::data::ConfusionMatrix;
use tapegrad::{Estimator, History};

use super::results::{Detail, Results};

type Panel<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const INK: RGBColor = RGBColor(40, 40, 40);
const GRID: RGBColor = RGBColor(230, 230, 230);
const BLUE: RGBColor = RGBColor(0, 100, 170);
const ORANGE: RGBColor = RGBColor(220, 120, 0);

const MAX_POINTS: usize = 3000;
const MAX_CLASSES: usize = 20;

pub fn svg(model: &Estimator, results: &Results) -> Result<String> {
    let mut text = String::new();
    {
        let page = SVGBackend::with_string(&mut text, (1100, 520)).into_drawing_area();
        page.fill(&WHITE)?;
        let (left, right) = page.margin(16, 12, 12, 28).split_horizontally(520);
        let left = left.titled("Learning curves", font(22))?.margin(12, 0, 0, 16);
        let right = right.titled(&results.headline(), font(22))?.margin(12, 0, 16, 0);
        let loss = match &results.detail {
            Detail::Classes { confusion, .. } => {
                confusion_matrix(&right, confusion)?;
                "cross-entropy"
            }
            Detail::Numbers { truth, predicted } => {
                scatter(&right, &shortened(model.encoding().target(), 40), truth, predicted)?;
                "squared error of the scaled target"
            }
        };
        curves(&left, model.history(), loss)?;
        page.present()?;
    }
    Ok(text)
}

fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

/// A user's text, cut to fit and without the characters that XML forbids.
fn shortened(text: &str, most: usize) -> String {
    let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(is_forbidden, " ");
    match text.chars().count() > most {
        true => text.chars().take(most - 1).chain(['…']).collect(),
        false => text,
    }
}

/// A range a little wider than the finite `values`, and never empty.
fn span<'a>(values: impl Iterator<Item = &'a f64>) -> Range<f64> {
    let (low, high) = (values.filter(|value| value.is_finite()))
        .fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value)));
    let margin = if high > low { 0.04 * (high - low) } else { 0.1 * low.abs().max(1.0) };
    let margin = margin.max(1e-12 * high.abs());
    low - margin..high + margin
}

/// A tick's label, with just the digits that tell it from its neighbours in `range`.
fn tick(value: f64, range: &Range<f64>) -> String {
    let (width, size) = (range.end - range.start, range.end.abs().max(range.start.abs()));
    let decimals = |width: f64| (1.0 - (width / 1.2).log10().floor()).max(0.0) as usize;
    if (1e-3..1e7).contains(&size) {
        format!("{value:.*}", decimals(width))
    } else {
        format!("{value:.*e}", decimals(width / size).saturating_sub(1))
    }
}

fn curves(panel: &Panel<'_>, history: &History, loss: &str) -> Result<()> {
    let losses = span(history.losses.iter().chain(&history.validation_losses));
    let mut chart = ChartBuilder::on(panel)
        .x_label_area_size(48)
        .y_label_area_size(72)
        .build_cartesian_2d(0..history.losses.len(), losses.clone())?;
    (chart.configure_mesh().x_desc("epoch").y_desc(loss))
        .y_label_formatter(&|&value| tick(value, &losses))
        .label_style(font(15))
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .draw()?;

    // The finish goes on from the search's best epoch, so its line is drawn apart.
    let (search, finish) = history.losses.split_at(history.validation_losses.len());
    let last = if search.is_empty() { "training" } else { "finish from the best, on all rows" };
    for (name, first, losses, colour) in [
        ("training", 1, search, BLUE),
        ("validation", 1, &history.validation_losses, ORANGE),
        (last, search.len() + 1, finish, INK),
    ] {
        if !losses.is_empty() {
            let (points, style) = ((first..).zip(losses.iter().copied()), colour.stroke_width(2));
            let dot = if losses.len() == 1 { 3 } else { 0 };
            (chart.draw_series(LineSeries::new(points, style).point_size(dot))?.label(name))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
    }
    if let Some(best) = history.best_epoch {
        let point = (best, history.validation_losses[best - 1]);
        (chart.draw_series([Circle::new(point, 5, ORANGE.filled())])?.label("best epoch"))
            .legend(|(x, y)| Circle::new((x + 10, y), 5, ORANGE.filled()));
    }
    (chart.configure_series_labels().position(SeriesLabelPosition::UpperRight))
        .label_font(font(15))
        .background_style(WHITE.mix(0.85))
        .draw()?;
    Ok(())
}

fn scatter(panel: &Panel<'_>, target: &str, truth: &[f64], predicted: &[f64]) -> Result<()> {
    let range = span(truth.iter().chain(predicted));
    let mut chart = ChartBuilder::on(panel)
        .x_label_area_size(48)
        .y_label_area_size(80)
        .build_cartesian_2d(range.clone(), range.clone())?;
    let label = |&value: &f64| tick(value, &range);
    (chart.configure_mesh().x_labels(7).y_labels(7))
        .x_desc(format!("actual {target}"))
        .y_desc(format!("predicted {target}"))
        .x_label_formatter(&label)
        .y_label_formatter(&label)
        .label_style(font(15))
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(GRID)
        .draw()?;
    let dot = BLUE.mix(if truth.len() > 500 { 0.25 } else { 0.6 }).filled();
    let points = truth.iter().zip(predicted).step_by(truth.len().div_ceil(MAX_POINTS));
    chart.draw_series(points.map(|(&x, &y)| Circle::new((x, y), 3, dot)))?;
    chart.draw_series(LineSeries::new([range.start, range.end].map(|end| (end, end)), INK))?;
    Ok(())
}

/// Shades each cell by its share of the row, so that rare classes show too.
fn confusion_matrix(panel: &Panel<'_>, confusion: &ConfusionMatrix) -> Result<()> {
    let (names, counts) = (confusion.names(), confusion.counts());
    let totals: Vec<usize> = counts.iter().map(|row| row.iter().sum()).collect();
    let mut shown: Vec<usize> = (0..names.len()).collect();
    shown.sort_by_key(|&class| std::cmp::Reverse(totals[class]));
    shown.truncate(MAX_CLASSES);
    shown.sort_unstable();
    let labels: Vec<String> = shown.iter().map(|&class| shortened(&names[class], 14)).collect();

    let (width, height) = panel.dim_in_pixel();
    let longest = 8 * labels.iter().map(|label| label.chars().count()).max().unwrap_or(0) as i32;
    let classes = shown.len() as i32;
    let (left, across) = (longest + 36, (width as i32 - longest - 36) / classes);
    let is_turned = longest > across;
    let down = (height as i32 - 36 - if is_turned { longest } else { 14 }) / classes;
    let (bottom, size) = (down * classes, if classes > 12 { 12 } else { 16 });
    let at = |h_pos| font(size).pos(Pos::new(h_pos, VPos::Center));
    let upwards = |style: TextStyle<'static>| style.transform(FontTransform::Rotate270);

    for ((&actual, label), row) in shown.iter().zip(&labels).zip(0..) {
        let (x, y) = (left + across * row + across / 2, down * row + down / 2);
        panel.draw_text(label, &at(HPos::Right), (left - 8, y))?;
        match is_turned {
            true => panel.draw_text(label, &upwards(at(HPos::Right)), (x, bottom + 6))?,
            false => panel.draw_text(label, &at(HPos::Center), (x, bottom + 14))?,
        }
        for (&guess, column) in shown.iter().zip(0..) {
            let (count, x) = (counts[actual][guess], left + across * column);
            let share = count as f64 / totals[actual].max(1) as f64;
            let corners = [(x, down * row), (x + across - 1, down * (row + 1) - 1)];
            panel.draw(&Rectangle::new(corners, BLUE.mix(0.05 + 0.95 * share).filled()))?;
            let style = at(HPos::Center).color(if share > 0.6 { &WHITE } else { &INK });
            panel.draw_text(&count.to_string(), &style, (x + across / 2, y))?;
        }
    }
    let below = match names.len() > shown.len() {
        true => format!("predicted (the {classes} commonest of {} classes)", names.len()),
        false => "predicted".to_owned(),
    };
    let middle = (left + across * classes / 2, height as i32 - 8);
    panel.draw_text(&below, &at(HPos::Center), middle)?;
    Ok(panel.draw_text("actual", &upwards(at(HPos::Center)), (8, bottom / 2))?)
}
