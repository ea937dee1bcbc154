//! A plot of the error of finite differences against their step.

use crate::differences::Stencil;
use crate::subject::{Function, Line};

/// The powers of ten along each axis.
const STEPS: (i32, i32) = (-16, 0);
const ERRORS: (i32, i32) = (-16, 2);
const POINTS_PER_POWER: i32 = 4;
const CURVES: [(&str, &str); 3] =
    [("one-sided", "#999999"), ("central", "#0072b2"), ("Richardson", "#d55e00")];

fn x(power: f64) -> f64 {
    70.0 + 540.0 * (power - f64::from(STEPS.0)) / f64::from(STEPS.1 - STEPS.0)
}

fn y(power: f64) -> f64 {
    let (low, high) = (f64::from(ERRORS.0), f64::from(ERRORS.1));
    370.0 - 320.0 * (power.clamp(low, high) - low) / (high - low)
}

fn text(x: f64, y: f64, attributes: &str, text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("<text x='{x}' y='{y}' {attributes}>{text}</text>\n")
}

/// How far three kinds of difference are from the `claim` for one entry, as SVG.
pub(crate) fn error_against_step(
    function: &mut dyn Function,
    entry: usize,
    claim: f64,
    title: &str,
) -> String {
    let (line, mut points) =
        (Line { start: entry, direction: &[1.0] }, [const { String::new() }; 3]);
    for power in STEPS.0 * POINTS_PER_POWER..=STEPS.1 * POINTS_PER_POWER {
        let power = f64::from(power) / f64::from(POINTS_PER_POWER);
        let step = 10_f64.powf(power);
        let [left, right] = [-step, step].map(|step| function.change(line, step));
        let slopes =
            [right / step, (right - left) / (2.0 * step), Stencil::new(function, line, step).slope];
        for (points, slope) in
            points.iter_mut().zip(slopes).filter(|(_, slope)| (slope - claim).is_finite())
        {
            *points += &format!("{:.1},{:.1} ", x(power), y((slope - claim).abs().log10()));
        }
    }

    let mut svg = "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='420' font-family='sans-serif' \
                   font-size='12' text-anchor='middle'>\n<rect width='640' height='420' fill='white'/>\n".to_owned();
    for power in (STEPS.0..=STEPS.1).step_by(2) {
        svg += &format!("<path d='M{} 50V370' stroke='#e5e5e5'/>\n", x(power.into()));
        svg += &text(x(power.into()), 387.0, "", &format!("1e{power}"));
    }
    for power in (ERRORS.0..=ERRORS.1).step_by(2) {
        svg += &format!("<path d='M70 {}H610' stroke='#e5e5e5'/>\n", y(power.into()));
        svg += &text(64.0, y(power.into()) + 4.0, "text-anchor='end'", &format!("1e{power}"));
    }
    svg += &text(340.0, 20.0, "font-size='15'", title);
    svg += &text(340.0, 408.0, "", "step");
    svg += &text(-210.0, 16.0, "transform='rotate(-90)'", "distance from autodiff");
    for (((name, colour), points), left) in
        CURVES.into_iter().zip(points).zip([240.0, 340.0, 440.0])
    {
        svg += &format!(
            "<polyline points='{points}' fill='none' stroke='{colour}' stroke-width='1.5'/>\n"
        );
        svg += &text(left, 41.0, &format!("fill='{colour}'"), name);
    }
    svg + "</svg>\n"
}
