from tests.support.nights import add_batch
from tests.support.pages import signed_in, text, visit
from tests.support.pool_desk import Desk


def test_a_batchs_page_says_why_its_machines_were_not_preserved(make_yard):
    yard = make_yard(pools={"local": {"machines": 1, "holds": {"share": 0}}})
    desk = Desk(yard)
    batch = desk.start(id=add_batch(yard), project="db")
    desk.preserve(batch)
    desk.finish(batch)
    with signed_in(yard):
        page = text(visit(f"batches?batch={batch}"))
    assert "could not be preserved, because pool local allows no holds" in page
