//! The ratios as bars from a line at 1. The scale is logarithmic, so that a loss by some factor is
//! as long as a win by it.

const WIDTH: f64 = 720.0;
const LINE: f64 = 20.0;
/// Where a ratio of 1 is, and how far from there a bar may reach.
const MIDDLE: f64 = 430.0;
const REACH: f64 = 230.0;
/// A bar for more than this, either way, is cut off. Its label still has its ratio.
const FACTOR: f64 = 3.0;

pub(super) struct Group {
    pub(super) title: &'static str,
    /// A case has no ratio if Stillwell or all of its peers left work undone.
    pub(super) bars: Vec<(String, Option<f64>)>,
}

/// It brings its own background, since an image can't know the colour of its page.
pub(super) fn draw(groups: &[Group]) -> String {
    let mut shapes = vec![
        text(MIDDLE - 8.0, LINE, "end", "← the best peer is ahead"),
        text(MIDDLE + 8.0, LINE, "start", "Stillwell is ahead →"),
    ];
    let mut y = LINE;
    for group in groups {
        y += 1.5 * LINE;
        let title = format!(r#"<tspan font-weight="bold">{}</tspan>"#, group.title);
        shapes.push(text(12.0, y, "start", &title));
        for (name, ratio) in &group.bars {
            y += LINE;
            shapes.push(text(24.0, y, "start", name));
            shapes.push(match ratio {
                Some(ratio) => bar(y, *ratio),
                None => text(MIDDLE - 6.0, y, "end", "clients failed"),
            });
        }
    }
    let (bottom, height) = (y + 10.0, y + 2.0 * LINE);
    shapes.push(format!(r##"<path d="M{MIDDLE} 8V{bottom}" stroke="#24292f"/>"##));
    for tick in [0.5, 1.0, 2.0] {
        shapes.push(text(position(tick), bottom + 16.0, "middle", &tick.to_string()));
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#24292f">
<title>Stillwell against the best peer in each case</title>
<rect width="{WIDTH}" height="{height}" rx="6" fill="#f6f8fa"/>
{}
</svg>
"##,
        shapes.join("\n")
    )
}

fn position(ratio: f64) -> f64 {
    MIDDLE + REACH * ratio.log(FACTOR).clamp(-1.0, 1.0)
}

fn bar(y: f64, ratio: f64) -> String {
    let end = position(ratio);
    let (colour, gap, anchor) =
        if ratio < 1.0 { ("#d55e00", -6.0, "end") } else { ("#0072b2", 6.0, "start") };
    let (x, top, width) = (end.min(MIDDLE), y - 12.0, (end - MIDDLE).abs());
    let label = text(end + gap, y, anchor, &format!("{ratio:.2}"));
    format!(r#"<rect x="{x:.1}" y="{top}" width="{width:.1}" height="15" fill="{colour}"/>{label}"#)
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y}" text-anchor="{anchor}">{content}</text>"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_is_as_long_as_a_win() {
        assert!(bar(0.0, 2.0).contains(r#"x="430.0" y="-12" width="145.1""#));
        assert!(bar(0.0, 0.5).contains(r#"x="284.9" y="-12" width="145.1""#));
        assert!(bar(0.0, 0.01).contains(r#"width="230.0""#));
    }
}
