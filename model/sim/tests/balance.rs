use tagring_machine::disk::Note;
use tagring_machine::{Input, PRODUCTION, Step, Trust};
use tagring_sim::balance::{self, Scheme, Workload, flood, read_capacities, read_tags};

#[test]
fn moves_and_splits_relieve_what_one_id_a_host_overloads() {
    let tags = balance::popular_tags(1)[..5000].to_vec();
    let mut workload = Workload { tags, capacities: balance::unequal_capacities(150, 1) };
    workload.fill(0.8);
    let [plain, ours] = [Scheme::OneId, Scheme::Convex].map(|s| balance::run(&workload, s, 1));
    assert!(plain.excess_load > 0.2 && plain.data_moved == 0.0, "{plain:?}");
    assert!(ours.excess_load < 0.005 && ours.at_rest, "{ours:?}");
    assert!(ours.split_tags > 0 && ours.moves > 0 && ours.data_moved > 0.2, "{ours:?}");
    assert_eq!(ours, balance::run(&workload, Scheme::Convex, 1));
}

#[test]
fn a_flooder_starves_modest_origins_only_if_all_pay_as_one() {
    let forgetful: Step = |machine, mut input, now, disk| {
        if let Input::Request { request, .. } = &mut input {
            request.trust.fill(Trust::Unconfirmed);
        }
        disk.notes.retain(|&(kind, _), _| kind != Note::Known);
        machine.handle(input, now, disk)
    };
    let setting = flood::Setting { origins: 9, flood: 100, days: 120, seed: 1 };
    let (fair, unfair) = (flood::run(setting, PRODUCTION), flood::run(setting, forgetful));
    assert!(fair.least_accepted >= 0.99 && fair.peak_disk <= 1.0, "{fair:?}");
    assert!(fair.flood_accepted < fair.flood_posts / 2, "{fair:?}");
    assert!(unfair.least_accepted < 0.6, "{unfair:?}");
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = read_tags(b"cafe,12\nnews,3\n").unwrap();
    for saved in [
        "\u{feff}Tag,Posts\r\n\r\n#Caf\u{e9} , 10\r\n\"NEWS\",3,,\r\n,\r\ncafe,2",
        "news,3.0\ncafe,12\nunused,0\n",
    ] {
        assert_eq!(read_tags(saved.as_bytes()), Ok(clean.clone()), "{saved:?}");
    }
    assert_eq!(
        read_capacities(b"host,capacity\na,1\nb,2.5\nc,3\nd,4"),
        Ok(vec![1.0, 2.5, 3.0, 4.0])
    );
}

#[test]
fn a_fault_in_a_file_is_named_with_its_line() {
    for (text, fault) in [
        (&b"a,1\r\n\r\nb,1,200\r\n"[..], "line 3 has 3 fields"),
        (b"a;1\n", "line 1: put a comma"),
        (b"a,1\n\nb,-4\n", "line 3: \"-4\""),
        (b"a,1\nb,NaN\n", "line 2: \"NaN\""),
        (b"a,1.5\n", "line 1: 1.5 is not a whole number"),
        (b"a,1\r\n!!,2\r\n", "line 2:"),
        (b"caf\xe9,1\n", "UTF-8"),
        (b"a,1\nb,2\nTotal,3\n", "line 3 is the sum"),
        (b"tag,posts\n", "no tag has a post"),
    ] {
        let error = read_tags(text).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
    assert!(read_capacities(b"a,1\nb,0\nc,1\nd,1").unwrap_err().contains("line 2"));
    assert!(read_capacities(b"a,1\nb,1").unwrap_err().contains("2 hosts"));
}

#[test]
fn a_line_that_could_be_misread_is_refused() {
    let with = |row| {
        let csv = format!("host,posts in 2026\na,1\nb,0.125\nc,2.5\n{row}\n");
        read_capacities(csv.as_bytes())
    };
    assert_eq!(with("d,5000"), Ok(vec![1.0, 0.125, 2.5, 5000.0]));
    for (row, why) in
        [("d,5.000", "ambiguous"), ("d;1,5", "comma"), ("d,", "no number"), ("A,9", "twice")]
    {
        assert!(
            with(row).is_err_and(|error| error.contains("line 5") && error.contains(why)),
            "{row}"
        );
    }
}
