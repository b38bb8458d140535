import revpref as rp


def test_a_twin_shows_its_goods_as_text_and_its_diagnostics():
    seen = rp.Observations(prices=[[1], [2]], choices=[[1], [3]], kind="buyer", goods=["<tea>"])
    shown = rp.learners.FCF().learn(seen)._repr_html_()
    assert "&lt;tea&gt;" in shown and "<tea>" not in shown and "slack" in shown


def test_a_fit_shows_its_worst_cycle():
    found = rp.fit([0, 1, 2], [1, 3, 2])
    assert "3 rows" in found._repr_html_() and str(found.cycle) in found._repr_html_()
