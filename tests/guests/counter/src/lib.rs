//! Counters in the object API, changed by routes that would lose updates if nothing guarded them.

use reeve_sdk::{API, prelude::*};

const COUNTER: Kind = Kind::api("Counter");
const INCREMENT: &str = "POST /counters/{name}/increment";
/// Makes a counter named for how many there are.
const APPEND: &str = "POST /append/{prefix}";
const TRAP: &str = "GET /trap";

#[derive(Deserialize)]
struct Counters;

impl Plugin for Counters {
    fn describe(&self) -> Result<Description> {
        Ok(Description::new("1")
            .serves(ServedKind::global(&COUNTER))
            .uses(Access::read(&COUNTER).and([Right::Create, Right::Patch]))
            .admits(Admits::writes("", ["jobs"]).domain(API))
            .first_object(json!({"kind": "Counter", "metadata": {"name": "first"}, "count": 0}))
            .route(Route::new(INCREMENT).needs("update", "counters"))
            .route(Route::new(APPEND))
            .route(Route::new(TRAP)))
    }
}

impl Serve for Counters {
    fn request(&self, cx: &Context, request: &Request) -> Result<Reply> {
        match (request.route.as_str(), request.path("name"), request.path("prefix")) {
            (INCREMENT, Some(name), _) => {
                let Some(counter) = cx.get::<Value>(&COUNTER.named(name))? else {
                    return Ok(Reply::refuse(404, "there is no such counter"));
                };
                let count = json!({"count": counter["count"].as_u64().unwrap_or_default() + 1, "by": request.user()});
                Ok(Reply::ok(count.clone()).action(Action::patch(COUNTER.named(name), count)))
            }
            (APPEND, _, Some(prefix)) => {
                let before = cx.list_metadata(&COUNTER, &Filter::default())?.len();
                Ok(Reply::ok(json!(before))
                    .action(Action::create(COUNTER.named(format!("{prefix}-{before}")), json!({}))))
            }
            _ => std::process::abort(),
        }
    }
}

impl Admit for Counters {
    fn admit(&self, _: &Context, review: &Review) -> Result<Ruling> {
        Ok(match review.target.name.as_str() {
            "forbidden" => Ruling::deny("not that one"),
            "fatal" => std::process::abort(),
            _ => Ruling::allow().warn("jobs \"cost\"\nmoney"),
        })
    }
}

reeve_sdk::export!(Counters: admit, request);
