"""The report and dbt's site as their readers use them."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dbt_dex.report.html import html_report
from dbt_dex.report.pages import Page, ProjectReport
from harness import Project
from parsers import NODE

pytestmark = pytest.mark.browser

SALES, PEOPLE = "{{ ref('sales') }}", "{{ source('raw', 'people') }}"
SPEND = f"""select s.sale_id, s.amount, p.email
from {SALES} s
join {PEOPLE} p on s.person_id = p.person_id
where s.kind <> 'test'
"""
SCHEMA = {
    "sources": [{"name": "raw", "schema": "main", "tables": [{"name": "people"}]}],
    "models": [{"name": "spend", "description": "What **each** sale brought, by `email`."}],
    "exposures": [
        {"name": "board", "type": "dashboard", "owner": {"name": "Finance"}, "depends_on": ["ref('spend')"]}
    ],
}  # fmt: skip
FILES = {
    ".gitignore": "*.duckdb\nlogs\ntarget\n.user.yml",
    "seeds/people.csv": "person_id,email\n" + "".join(f"{n},canary{n}@example.com\n" for n in range(20)),
    "models/schema.yml": SCHEMA,
    "models/sales.sql": "select i as sale_id, i % 22 as person_id, i as amount, 'web' as kind,"
    " date '2024-01-01' + (i // 2)::int as sold_on from range(66) t(i)",
    "models/spend.sql": SPEND,
    "models/mailing.sql": "select email from {{ ref('copied') }}",
    "models/copied.sql": f"select email from {PEOPLE}",
    "models/undone.sql": f"select p.person_id, s.amount from {PEOPLE} p\n"
    f"left join {SALES} s on s.person_id = p.person_id\nwhere s.kind <> 'test'",
    "models/log.sql": "{{ config(materialized='incremental') }}\n"
    f"select sale_id, sold_on from {SALES}\n"
    "{% if is_incremental() %} where sold_on >= (select max(sold_on) from {{ this }}) {% endif %}",
    "models/a_model_with_a_long_name_that_needs_room_on_a_phone.sql": f"select sale_id from {SALES}",
} | {f"models/empty_{n}.sql": f"select {n} as a where false" for n in range(12)}  # fmt: skip


def git(project, *words):
    identity = ["-c", "user.name=dex", "-c", "user.email=dex@example.com"]
    subprocess.run(["git", "-C", project.root, *identity, *words], check=True)


def committed(project):
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "first"]):
        git(project, *words)


def built(root, files=FILES):
    project = Project(root, files=files, package=False)
    assert project.dbt("seed").code == 0
    return project.build()


def documented(project, *options, **settings):
    outcome = project.cli("docs", *options, settings=settings)
    assert outcome.code == 0, outcome.out + outcome.err
    outcome.url = Path(outcome.data["report"]).as_uri()
    outcome.manifest = json.loads((Path(outcome.data["site"]) / "manifest.json").read_text())
    outcome.overview = outcome.manifest["docs"]["doc.sample.__overview__"]["block_contents"]
    return outcome


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """Every command has run, and YAML refers to a docs block of an earlier run."""
    project = built(tmp_path_factory.mktemp("report"))
    committed(project)
    project.write({"models/spend.sql": SPEND.replace("s.amount,", "s.amount * 2 as amount,")})
    project.build()
    project.checked = project.cli("check")
    for command in (["diff", "--against", "main"], ["replay"], ["mutate", "-s", "spend"]):
        assert project.cli(*command).code < 2
    for asked in ("spend.amount", "spend"):
        assert project.cli("trace", asked).code == 0
    documented(project, "--blocks", project.root / "models" / "dex.md")
    block = {"name": "sales", "description": "Each sale.\n\n{{ doc('dex_model__sales') }}"}
    project.write({"models/more.yml": {"models": [block]}})
    project.docs = documented(project)
    return project


@pytest.fixture(scope="module")
def changing(tmp_path_factory):
    return built(tmp_path_factory.mktemp("changing"))


@pytest.fixture(scope="module")
def pull(tmp_path_factory):
    """Old findings are accepted. The change adds a filter, and takes a password out of a macro."""
    sold = "\n\nselect sale_id, amount\nfrom {{ ref('sales') }}\n"
    macro = "{% macro address() %}PLACE{% endmacro %}"
    files = {name: text for name, text in FILES.items() if "empty" not in name} | {
        "models/sold_v1.sql": sold,
        "models/sold.yml": {"models": [{"name": "sold", "versions": [{"v": 1}], "access": "public"}]},
        "macros/address.sql": macro.replace("PLACE", "postgres://me:canary123@example.com/db"),
    }  # fmt: skip
    project = built(tmp_path_factory.mktemp("pull"), files)
    project.cli("check", "--accept")
    committed(project)
    project.write({"models/sold_v1.sql": f"{sold}where amount <> 7 -- <b>\n"})
    project.write({"macros/address.sql": macro})
    project.build()
    project.said = project.cli("check", "--against", "main", format="text").out
    project.docs = documented(project)
    return project


def opened(page, docs, address=""):
    page.goto("about:blank")
    page.goto(f"{docs.url}#/{address}")
    return page.locator("main")


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (390, 844)])
def test_a_pull_request_fits_the_first_screen(pull, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    main = opened(page, pull.docs)
    verdict = main.locator("#verdict")
    assert "1 new warning" in verdict.text_content()
    assert verdict.text_content() in pull.said.splitlines()[0].replace("`", "")
    expect(main.locator("#new > li > .own")).to_have_text(["rows_changed"])
    older = main.locator("#groups > li > .own").all_text_contents()
    assert "row_loss" in older and "rows_changed" not in older
    expect(main.locator(".caveat")).to_have_count(0)
    edited = main.locator("#edits").get_by_role("link", name="sold_")
    for part in (verdict, main.locator("#impact ul"), main.locator("#new > li"), edited):
        expect(part).to_be_in_viewport(ratio=1)

    edited.click()
    expect(main.locator("[data-line='5 +'] ins")).to_have_text("where amount <> 7 -- <b>")
    for text in ("where amount <> 7", "66 before, 65 after"):
        expect(main.locator("#change").get_by_text(text)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(opened(page, pull.docs, "change")).to_contain_text("seems to hold a credential")
    assert "canary" not in Path(pull.docs.data["report"]).read_text()


def test_a_verdict_is_out_of_date_after_a_waiver_or_an_edit(pull, page, tmp_path):
    waivers = [{"rule": "rows_changed", "node": "model.sample.sold.v1", "reason": "Meant"}]
    waived = documented(pull, "--site", tmp_path, waivers=waivers)
    expect(opened(page, waived)).to_contain_text("Out of date: findings were waived")
    pull.write({"models/later.sql": "select 1 as a"})
    edited = documented(pull, "--site", tmp_path)
    pull.write({"models/later.sql": None})
    for view in ("", "change", "node/model.sample.sold.v1"):
        expect(opened(page, edited, view)).to_contain_text("the project has changed since")
    expect(opened(page, edited)).not_to_contain_text("No new error")
    assert "the project has changed since" in edited.overview


def test_a_finding_shows_its_place_and_marks_the_clause(pull, page):
    main = opened(page, pull.docs, "findings?rule=outer_join_undone")
    expect(main.locator(".where")).to_contain_text("models/undone.sql:3:")
    expect(main.locator(".excerpt")).to_have_text("where s.kind <> 'test'")
    expect(main.locator("mark")).to_contain_text("s.kind <> 'test'")
    main.locator(".where a").click()
    expect(main.locator(".chosen")).to_contain_text("where s.kind")
    main = opened(page, pull.docs, "node/model.sample.sold.v1")
    expect(main.locator("[data-rule=missing_contract] .where")).to_contain_text("models/sold.yml")
    expect(main.locator(".sql")).not_to_contain_text("missing_contract")


def test_back_keeps_the_position_and_search_knows_file_names(pull, page):
    page.set_viewport_size({"width": 1280, "height": 400})
    main = opened(page, pull.docs, "findings")
    last = main.locator(".findings b a").last
    last.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    last.click()
    expect(main.locator("#columns")).to_be_attached()
    assert top > 400 and page.evaluate("scrollY") == 0
    page.go_back()
    expect(main.locator("h2")).to_have_text("Findings")
    assert page.evaluate("scrollY") == top
    for name in ("sold_v1", "sold_v1.sql", "models/sold_v1.sql", "sold.v1"):
        page.get_by_label("Find a model or column").fill(name)
        expect(page.locator("#nodes a span")).to_have_text(["sold.v1"])


def test_code_stays_code_in_dbts_site(pull, page, served):
    with served(pull.docs.data["serve_static"]) as url:
        page.goto(f"{url}#!/model/model.sample.sold.v1")
        codes = page.locator(".app-content li", has_text="missing_contract").locator("code")
        expect(codes).to_contain_text(["contract: {enforced: true}", "data_type"])


def test_a_narrowed_run_updates_only_its_part(changing, page):
    changing.cli("check", "--select", "mailing")
    docs = documented(changing)
    expect(opened(page, docs)).to_contain_text("so far. Of 20 relations, 19 are not checked")
    expect(opened(page, docs, "node/model.sample.spend")).to_contain_text("Not checked. Run")
    assert "Not checked" in docs.manifest["nodes"]["model.sample.spend"]["description"]

    errors = [f for f in changing.cli("check").json["findings"] if f["severity"] == "error"]
    changing.cli("check", "--select", "mailing")
    for docs in (documented(changing), documented(changing, "--select", "mailing")):
        assert (
            errors and f"- {len(errors)} error" in docs.overview and "so far" not in docs.overview
        )
    expect(opened(page, docs)).to_contain_text("row_loss")


def test_an_edited_model_is_out_of_date_and_a_renamed_one_not_checked(changing, page):
    changing.cli("check")
    renamed = {"models/undone.sql": None, "models/redone.sql": FILES["models/undone.sql"]}
    changing.write({"models/spend.sql": f"-- a new first line\n{SPEND}"} | renamed)
    docs = documented(changing)
    changing.write(FILES | {"models/redone.sql": None})
    main = opened(page, docs, "node/model.sample.spend")
    expect(main.locator("[data-rule=row_loss]")).to_contain_text("out of date")
    expect(main.locator(".mark")).to_have_count(0)
    assert "error, out of date" in docs.manifest["nodes"]["model.sample.spend"]["description"]
    expect(opened(page, docs, "node/model.sample.redone")).to_contain_text("Not checked. Run")
    expect(opened(page, docs)).not_to_contain_text("undone")


def test_a_waiver_upstream_and_an_acknowledgement_show_as_such(changing, page):
    waivers = [{"rule": "pii", "node": "copied", "column": "email", "reason": "Staff only"}]
    changing.dbt("compile")
    changing.cli("snapshot")
    changing.write(
        {"models/sales.sql": FILES["models/sales.sql"].replace("i as amount", "i as sum")}
    )
    state = changing.root / ".dex" / "baseline"
    check = changing.cli("check", "--state", state, "--acknowledge", "sales", "spend", "undone")
    docs = documented(changing, waivers=waivers)
    changing.write(FILES)
    acknowledged = [f for f in check.json["findings"] if f["waived"] == "acknowledged"]
    shown = [f for f in docs.json["findings"] if "verdict" in f and f["waived"]]
    assert acknowledged and len(shown) == len(acknowledged)
    main = opened(page, docs, "node/model.sample.mailing")
    expect(main.locator("[data-rule=pii]")).to_contain_text("Waived: Staff only")
    expect(main.locator("#columns")).to_contain_text("PII flag waived")


def test_a_seed_that_is_a_source_is_one_relation_with_its_readers(whole, page):
    for node in ("seed.sample.people", "source.sample.raw.people"):
        trace = opened(page, whole.docs, f"node/{node}/email").locator("#trace")
        expect(trace).to_contain_text("people.email feeds spend.email")
    assert "of 20 relations profiled" in whole.docs.overview
    expect(page.locator("#nodes a", has_text="people")).to_have_count(1)


def test_a_trace_is_a_drawn_path_that_has_filters_and_exposures(whole, page):
    trace = opened(page, whole.docs, "node/model.sample.sales/kind").locator("#trace")
    expect(trace).to_contain_text("sales.kind decides the rows of spend")
    expect(trace).to_contain_text("spend has rows that reach board")
    trace = opened(page, whole.docs, "node/model.sample.spend/email").locator("#trace")
    expect(trace.locator(".stop")).to_have_text(["spendemail", "peopleemail", "boardexposure"])
    boxes = [
        trace.locator(".stop", has_text=n).bounding_box() for n in ("people", "spend", "board")
    ]
    assert boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"] and trace.locator(".hop").count() == 2

    trace.locator(".stop", has_text="board").click()
    for text in ("owned by Finance", "it may read any", "spend.email (email)", "row_loss"):
        expect(page.locator("main")).to_contain_text(text)
    assert "row_loss" in whole.docs.manifest["exposures"]["exposure.sample.board"]["description"]


def test_a_stored_trace_is_a_waterfall_of_shares_until_an_edit_outdates_it(whole, page, tmp_path):
    main = opened(page, whole.docs, "node/model.sample.spend")
    drawn = main.locator(".waterfall:visible")
    expect(drawn).to_contain_text("How its rows add up")
    main.locator("p", has_text="See how it adds up").get_by_role("link").click()
    drawn = main.locator(".waterfall[data-column=amount]:visible")
    # The sales 20, 21, 42, 43, 64 and 65 have no person: 255 of 2,145. The rest is doubled.
    expect(drawn.locator(".total > b")).to_have_text(["100%", "176.2%"])
    expect(drawn.locator(".loss > b")).to_have_text("-11.9%")
    start, loss, gain, end = (bar.bounding_box() for bar in drawn.locator(".track i").all())
    assert loss["width"] / start["width"] == pytest.approx(255 / 2145, abs=0.005)
    assert gain["x"] == pytest.approx(loss["x"], abs=1)
    assert gain["x"] + gain["width"] == pytest.approx(end["x"] + end["width"], abs=1)
    assert not re.search(r"2,?145|4,?290|3,?780|\bweb\b", drawn.text_content())
    drawn.get_by_role("link", name="models/spend.sql:3").click()
    expect(main.locator(".chosen")).to_contain_text("on s.person_id = p.person_id")

    whole.write({"models/sales.sql": f"{FILES['models/sales.sql']} where i > 0"})
    edited = documented(whole, "--site", tmp_path)
    whole.write({"models/sales.sql": FILES["models/sales.sql"]})
    opened(page, edited, "node/model.sample.spend/amount")
    expect(drawn.locator(".stale")).to_have_text("out of date")
    expect(drawn.locator(".loss .where")).to_have_text("models/spend.sql")


def test_a_finding_stands_under_its_line_here_and_in_ci(whole, page):
    main = opened(page, whole.docs, "node/model.sample.spend")
    expect(main.locator(".sql > li").nth(2)).to_contain_text("row_loss")
    expect(main.locator(".sql pre").first).to_contain_text("+select s.sale_id, s.amount + 2")
    expect(main).to_contain_text("66 in, 6 with no match")
    expect(main).not_to_contain_text("None found")
    assert "spend.sql,line=3,col=1," in whole.cli("rows", "-s", "spend", format="github").out


def test_the_address_keeps_filters_names_a_finding_and_admits_a_dead_link(whole, page):
    main = opened(page, whole.docs, "findings")
    page.get_by_label("Search findings").fill("inner join")
    page.get_by_label("Rule").select_option("row_loss")
    main.get_by_role("link", name="row_loss").first.click()
    page.reload()
    expect(main.locator("h2")).to_have_text("Finding: row_loss")
    page.go_back()
    page.reload()
    expect(page.get_by_label("Search findings")).to_have_value("inner join")
    expect(main.locator(".findings > li:not([data-rule=row_loss])")).to_have_count(0)
    for dead in ("node/model.sample.gone", "node/100%", "finding/0", "nowhere", "node/x/%E0"):
        expect(opened(page, whole.docs, dead).locator("h2")).to_have_text("Not found")
    expect(opened(page, whole.docs, "node/model.sample.spend/gone")).to_contain_text(
        "has no column"
    )


BOXES_THAT_ARROWS_MEET = """svg => {
  const ends = [...svg.querySelectorAll(".edge path:not(.tip)")].flatMap((line) =>
    [0, line.getTotalLength()].map((at) => line.getPointAtLength(at).matrixTransform(line.getScreenCTM())));
  const boxes = [...svg.querySelectorAll(".node")].map((box) => box.getBoundingClientRect());
  return boxes.filter((b) => ends.some(({ x, y }) => x > b.left - 1 && x < b.right + 1 && y > b.top && y < b.bottom)).length;
}"""


def test_a_large_er_diagram_is_connected_and_moves(page, tmp_path):
    keys = [f"{side}{n}" for n in range(60) for side in "ab"] + [f"c{n}" for n in range(200)]
    pairs = [(f"c{n}", f"{'ab'[n % 2]}{n % 60}") for n in range(200)]
    ends = {"columns": ["id"], "parent_columns": ["id"], "kind": "declared", "orphan_fraction": 0}
    report = ProjectReport(
        *("p", "2024-01-01T00:00", {k: Page(k, k, "view", "", "", [], {}, [], k) for k in keys}),
        *([], {key: key for key in keys}),
        objects={key: {"grain": ["id"]} for key in keys},
        joins=[ends | {"child": child, "parent": parent} for child, parent in pairs],
    )
    (tmp_path / "r.html").write_text(html_report(report))
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(f"{(tmp_path / 'r.html').as_uri()}#/joins")
    svg = page.locator("figure svg")
    expect(svg.locator(".node")).to_have_count(40)
    assert svg.evaluate(BOXES_THAT_ARROWS_MEET) == 40
    expect(svg.locator("#start")).to_be_in_viewport()
    assert svg.evaluate("svg => svg.getScreenCTM().a") * 11 > 10  # the size of its text

    def view():
        return [float(each) for each in svg.get_attribute("viewBox").split()]

    start = view()
    page.get_by_label("Zoom in").click()
    page.keyboard.press("ArrowRight")
    assert view()[2] < start[2] and view()[0] + view()[2] / 2 > start[0] + start[2] / 2
    page.get_by_label("Focus on a relation").select_option("a0")
    expect(svg.locator(".node")).to_have_count(5)


def test_the_overview_ranks_as_check_does_and_counts_the_rest(whole, page):
    items = [each for each in whole.checked.data["items"] if each["severity"] != "info"]
    main = opened(page, whole.docs)
    rules = main.locator("#groups > li > .own").all_text_contents()
    later = ("incremental_drift", "rows_changed", "surviving_mutant")
    shared = [rule for rule in rules if rule not in later]
    assert (
        len(rules) == 10 and shared == [i["cause"].partition(":")[0] for i in items][: len(shared)]
    )
    expect(main).to_contain_text(re.compile(r"Not shown: \d+ items \(\d+ empty_object"))
    assert "Not shown: " in whole.docs.overview


def test_diff_hazards_and_replay_show_in_both(whole, page):
    for node, text, rule in [
        ("spend", "changes in 59 rows", "rows_changed"),
        ("undone", "It should give", "outer_join_undone"),
        ("log", "Incremental replay", "incremental_drift"),
    ]:
        main = opened(page, whole.docs, f"node/model.sample.{node}")
        expect(main.locator(".cards")).to_contain_text(text)
        expect(main.locator(".sql")).to_contain_text(rule)
        described = whole.docs.manifest["nodes"][f"model.sample.{node}"]["description"]
        assert text in described and rule in described
    assert "canary" not in Path(whole.docs.data["report"]).read_text()


def test_markup_is_rendered_once_and_stays_out_of_dbts_search(whole, page, served):
    main = opened(page, whole.docs, "node/model.sample.spend")
    expect(main.locator(".description strong")).to_have_text("each")
    expect(main).not_to_contain_text("`")
    expect(
        opened(page, whole.docs, "node/model.sample.sales").locator(".description")
    ).to_have_text("Each sale.")
    assert (
        whole.docs.manifest["nodes"]["model.sample.sales"]["description"].count("Measured by") == 1
    )
    with served(whole.docs.data["serve_static"]) as url:
        page.goto(f"{url}#!/model/model.sample.spend")
        expect(page.locator(".app-content code", has_text="amount").first).to_be_visible()
        for words, count in (("brought", 1), ("grain", 0), ("each sale", 2), ("never null", 0)):
            page.locator("#search").fill(words)
            expect(page.locator(".app-content .result")).to_have_count(count)


def test_search_titles_and_keys(whole, page):
    opened(page, whole.docs)
    page.keyboard.press("/")
    page.keyboard.type("zzz")
    expect(page.locator("#found")).to_contain_text("No model or column matches")
    page.get_by_label("Find a model or column").fill("log sold_on")
    page.keyboard.press("Enter")
    expect(page).to_have_title("log.sold_on · sample: dbt-dex report")
    expect(page.locator("main")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#trace figure")).to_be_focused()


VIEWS = ["", "findings", "joins", "nowhere", "node/exposure.sample.board"]
VIEWS += [f"node/model.sample.{name}" for name in ("spend/email", "spend/amount", "undone", "log")]
BROKEN_WORDS = """() => {
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  const [broken, range] = [[], new Range()];
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[a-z]+/gi)) {
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      if (new Set([...range.getClientRects()].map((r) => r.top)).size > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.mark.parametrize(
    ("width", "scheme"), [(390, "dark"), (390, "light"), (1440, "dark"), (1440, "light")]
)
def test_every_view_fits_and_passes_axe(whole, page, width, scheme):
    page.set_viewport_size({"width": width, "height": 844})
    page.emulate_media(color_scheme=scheme)
    axe = (NODE / "node_modules" / "axe-core" / "axe.min.js").read_text()
    opened(page, whole.docs)
    page.evaluate(axe)
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
    assert width > 390 or page.locator("nav").bounding_box()["height"] < 84
    for view in VIEWS:
        page.goto(f"{whole.docs.url}#/{view}")
        expect(page.locator("figure:not(:has(svg))")).to_have_count(0)
        found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
        serious = [v for v in found if v["impact"] in ("serious", "critical")]
        assert [(v["id"], v["nodes"][0]["html"][:150]) for v in serious] == [], view
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
        assert page.evaluate(BROKEN_WORDS) == [], view
