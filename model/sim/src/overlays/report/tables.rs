//! The comparison's page of tables.

use super::published::Figure;
use super::{Entry, FAILED, Report, SIZES};
use crate::overlays::{Design, Lookups, Measures};

pub(super) fn page(report: &Report) -> String {
    let Report { seed, overlays, can_options, published } = report;
    format!(
        "# The overlays, measured\n\n\
         `tagring sim overlays --seed {seed} --report docs/overlays` writes this page, its plots and\n\
         [results.json](results.json). [Why Chord](../overlays.md) gives the method, and says what the figures mean.\n\n\
         ## With every host up\n\n4,096 hosts, and 10 lookups for each. Chord takes one route for a lookup. A node as shipped has a roster;\n\
         one without takes three routes, to withstand liars.\n\n{}\n\
         ## As hosts fail\n\n4,096 hosts and 10,000 lookups. The columns with a share give the lookups that succeed with that share\n\
         of the hosts failed, and nothing repaired.\n\n{}\n\
         ![Success against the share of failed hosts](success.svg)\n\n\
         ![Requests against the share of failed hosts](requests.svg)\n\n\
         ## Growth\n\nHops at each size, and how many each doubling adds in the first and in the second half of the range.\n\n{}\n\
         ![Hops against hosts](hops.svg)\n\n![Links against hosts](state.svg)\n\n![The cost of a join against hosts](joins.svg)\n\n\
         ## CAN's options\n\nEach row changes only what it names in the CAN above, which has two dimensions.\n\n{}\n{}\n\
         ## Beside the published figures\n\n{}",
        costs(overlays),
        failures(overlays),
        growth(overlays),
        costs(can_options),
        failures(can_options),
        figures(published),
    )
}

fn costs(entries: &[Entry]) -> String {
    let head = "Overlay | Hops | Requests | Stretch, forwarded | Stretch, iterative | Links | Hosts known \
                | Join requests | Join probes | Key skew | Traffic skew";
    table(head, entries.iter().map(|Entry { name, measures, .. }| {
        let Measures { mean_links, mean_known, join_requests, join_probes, p99_keys, .. } = measures;
        let Lookups { mean_hops, mean_requests, stretch_forwarded, stretch_iterative, p99_traffic, .. } = measures.lookups;
        format!(
            "{name} | {mean_hops:.2} | {mean_requests:.2} | {stretch_forwarded:.1} | {stretch_iterative:.1} \
             | {mean_links:.1} | {mean_known:.1} | {join_requests:.0} | {join_probes:.0} | {p99_keys:.1} | {p99_traffic:.1}"
        )
    }))
}

fn failures(entries: &[Entry]) -> String {
    let percent = |rate: f64| format!("{:.2}%", 100.0 * rate);
    let head = format!(
        "Overlay | 0 | {} | 0.5, owner alive | Hops at 0.5 | Timeouts at 0.5 | 0.3, after upkeep",
        FAILED.map(|share| share.to_string()).join(" | ")
    );
    table(
        &head,
        entries.iter().map(|Entry { name, measures, failures, repaired, .. }| {
            let all = [&measures.lookups].into_iter().chain(failures);
            let rates: Vec<_> = all.map(|lookups| percent(lookups.success_rate)).collect();
            let half = failures[FAILED.len() - 1];
            format!(
                "{name} | {} | {} | {:.1} | {:.1} | {}",
                rates.join(" | "),
                percent(half.surviving_success_rate),
                half.mean_hops,
                half.mean_timeouts,
                percent(repaired.success_rate)
            )
        }),
    )
}

fn growth(entries: &[Entry]) -> String {
    let head = format!(
        "Overlay | {} | A doubling adds | Links, first and last | Published hops; links",
        SIZES.map(|hosts| hosts.to_string()).join(" | ")
    );
    table(
        &head,
        entries.iter().map(|Entry { name, growth, measures, .. }| {
            let hops: Vec<f64> = growth.iter().map(|at| at.lookups.mean_hops).collect();
            let (middle, last) = (SIZES.len() / 2, SIZES.len() - 1);
            let slope = |from: usize, to: usize| (hops[to] - hops[from]) / (to - from) as f64;
            format!(
                "{name} | {} | {:.2}, {:.2} | {:.1}, {:.1} | {}",
                hops.iter().map(|hops| format!("{hops:.2}")).collect::<Vec<_>>().join(" | "),
                slope(0, middle),
                slope(middle, last),
                growth[0].mean_links,
                growth[last].mean_links,
                law(measures.setting.design)
            )
        }),
    )
}

fn law(design: Design) -> &'static str {
    match design {
        Design::Chord { roster: true, .. } => "1; n",
        Design::Chord { .. } => "½ log₂ n a route; log n",
        Design::Can(_) => "n^(1/d); constant",
        Design::Pastry | Design::Tapestry => "log₁₆ n; log n",
        Design::Symphony => "at most log² n; constant",
        Design::SkipNet | Design::Kademlia => "log n; log n",
        Design::Koorde | Design::Viceroy => "log n; constant",
    }
}

fn figures(figures: &[Figure]) -> String {
    let rows = figures.iter().map(|Figure { what, published, bound, measured }| match bound {
        true => {
            let verdict = if measured <= published { "within" } else { "beyond" };
            format!("{what} | at most {published} | {measured} | {verdict}")
        }
        false => format!("{what} | {published} | {measured:.2} | {:.2}", measured / published),
    });
    table("Figure | Published | Measured | Ratio", rows)
}

fn table(head: &str, rows: impl Iterator<Item = String>) -> String {
    let rule = vec!["---"; head.split('|').count()].join(" | ");
    [head.into(), rule].into_iter().chain(rows).map(|row| format!("| {row} |\n")).collect()
}
