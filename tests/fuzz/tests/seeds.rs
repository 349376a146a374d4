use std::{fs, path::Path};

#[test]
fn each_target_takes_its_seeds_whole_and_cut_short() {
    for (name, target) in reeve_fuzz::TARGETS {
        let seeds = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name)).unwrap();
        let seeds: Vec<_> = seeds.map(|seed| fs::read(seed.unwrap().path()).unwrap()).collect();
        assert!(!seeds.is_empty(), "{name} has no seeds");
        seeds.iter().flat_map(|seed| (1..=4).map(|quarters| &seed[..seed.len() * quarters / 4])).for_each(target);
    }
}
