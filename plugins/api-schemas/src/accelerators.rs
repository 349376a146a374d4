//! The accelerators that SkyShift's client knows. It can't load a Cluster that names another.

use crate::ApiSchemas;

/// Each family's prefix, and its models.
const FAMILIES: [(&str, &str); 10] = [
    ("", "A2,A10,A16,A30,A40,A100,H100,H800,K10,K20,K40,K80,K5200,L4,L40S,M4,M6,M10,M30,M40,M60"),
    ("", "P4,P6,P20,P40,P100,T4,T10,V100,V100S,GT 1010,GT 1030,NoGPU"),
    ("GRID ", "DGX A100,K520,M40"),
    ("GTX ", "1050,1050 Ti,1060,1070,1070 Ti,1080,1080 Ti,1650,1650 Super,1660,1660 Ti"),
    ("Jetson ", "AGX Orin,Nano,TX2,Xavier NX"),
    ("NVIDIA ", "DGX-1,DGX-2,DGX Station"),
    ("Quadro ", "K4200,K5200,K6000,M4000,M5000,P2200,P4000,P5000,RTX 5000,RTX 6000,RTX 8000"),
    (
        "RTX ",
        "2060,2060 Super,2070,2070 Super,2080,2080 Ti,3060,3060 Ti,3070,3070 Ti,3080,3080 Ti,3090,\
         4050,4060,4070,4080,4090,A2000,A4000,A5000,A6000",
    ),
    ("Tesla ", "K20,K40,K80,M30,M40,M60,P4,P40,P100,V100"),
    ("Titan ", "RTX,V,X,Xp"),
];

/// As a node's capacity spells it: `GTX 1080 Ti`.
pub(crate) fn is_name(settings: &ApiSchemas, name: &str) -> bool {
    let is_model = |(prefix, models): &(&str, &str)| {
        name.strip_prefix(prefix).is_some_and(|name| models.split(',').any(|model| model == name))
    };
    FAMILIES.iter().any(is_model) || name == "UnknownGPU" || settings.extra_accelerators.iter().any(|it| it == name)
}

/// As a request to provision spells it: `GTX_1080_TI`.
pub(crate) fn is_constant(settings: &ApiSchemas, constant: &str) -> bool {
    let known =
        FAMILIES.iter().flat_map(|(prefix, models)| models.split(',').map(move |model| [prefix, model].concat()));
    let mut names = known.chain(settings.extra_accelerators.iter().cloned());
    constant == "UNKGPU" || names.any(|name| name.to_ascii_uppercase().replace([' ', '-'], "_") == constant)
}
