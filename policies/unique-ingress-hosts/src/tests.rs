use std::time::SystemTime;

use reeve_sdk::{prelude::*, testing::World};

use crate::{INGRESS, UniqueHosts};

fn ingress(hosts: &[&str]) -> Value {
    json!({"spec": {"rules": hosts.iter().map(|host| json!({"host": host})).collect::<Vec<_>>()}})
}

/// Two of its Ingresses already share `old.example`.
fn world() -> World<UniqueHosts> {
    let mut world = World::new(json!({}));
    world.put(&INGRESS.at("shop", "web"), ingress(&["shop.example", "old.example", "*.shop.example", ""]));
    world.put(&INGRESS.at("blog", "web"), ingress(&["blog.example", "old.example"]));
    world.put(&INGRESS.at("blog", "fallback"), json!({"spec": {"defaultBackend": {}}}));
    world.settle();
    world
}

fn denial(world: &World<UniqueHosts>, review: &Review) -> Option<String> {
    world.admit(review, SystemTime::UNIX_EPOCH).unwrap().denial
}

#[test]
fn a_new_ingress_may_take_only_free_hosts() {
    let cases: [(&[&str], _); 6] = [
        (&["new.example", "new.example"], None),
        (&[""], None),
        (&["eu.shop.example"], None),
        (
            &["new.example", "shop.example"],
            Some("the host shop.example is taken by Ingress.networking.k8s.io shop/web"),
        ),
        (&["*.shop.example"], Some("the host *.shop.example is taken by Ingress.networking.k8s.io shop/web")),
        (
            &["shop.example", "blog.example"],
            Some(
                "the host blog.example is taken by Ingress.networking.k8s.io blog/web; \
                 the host shop.example is taken by Ingress.networking.k8s.io shop/web",
            ),
        ),
    ];
    for (hosts, expected) in cases {
        let review = Review::create(INGRESS.at("wiki", "web"), &ingress(hosts));
        assert_eq!(denial(&world(), &review).as_deref(), expected, "{hosts:?}");
    }
}

/// An audit asks about each object that exists as if it were being created.
#[test]
fn an_ingress_clashes_with_others_but_not_with_itself() {
    let review = Review::create(INGRESS.at("blog", "web"), &ingress(&["blog.example", "old.example"]));
    assert_eq!(
        denial(&world(), &review).unwrap(),
        "the host old.example is taken by Ingress.networking.k8s.io shop/web"
    );
}

#[test]
fn an_update_is_refused_only_for_a_clash_that_it_adds() {
    let (world, target) = (world(), INGRESS.at("blog", "web"));
    for (hosts, passes) in [(["old.example", "new.example"], true), (["old.example", "shop.example"], false)] {
        let old_object = Some(world.get(&target).to_string());
        let review =
            Review { operation: "UPDATE".into(), old_object, ..Review::create(target.clone(), &ingress(&hosts)) };
        assert_eq!(denial(&world, &review).is_none(), passes, "{hosts:?}");
    }
}

#[test]
fn a_host_is_free_again_once_its_holder_drops_it_or_goes() {
    let review = Review::create(INGRESS.at("wiki", "web"), &ingress(&["shop.example", "blog.example"]));
    let mut world = world();
    world.put(&INGRESS.at("shop", "web"), ingress(&["store.example"])).delete(&INGRESS.at("blog", "web")).settle();
    assert_eq!(denial(&world, &review), None);
}
