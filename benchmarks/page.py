"""How soon the web page shows a batch of 100,000 results, in Chromium. docs/speed.md has the results."""

import statistics
from functools import partial

from playwright.sync_api import expect, sync_playwright

from parts import bench, servers
from parts.speed.timing import seconds
from support.jobs import cancelled_batch
from support.processes import program


def main() -> None:
    options = bench.parser(__doc__, needs_data=False)
    options.set_defaults(device="cpu")
    count = 10_000 if (arguments := options.parse_args()).quick else 100_000
    with servers.cluster(arguments) as cluster, sync_playwright() as playwright:
        job, server = cancelled_batch(cluster.store, count, count), cluster.serve().wait()
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()

        def until(first_row: int, action, *given) -> None:
            action(*given)
            page.wait_for_function(
                f"() => document.querySelector('tbody button')?.textContent == 'parts/{first_row}.png'"
            )

        steps = {
            "next_page": (57, page.get_by_role("button", name="Next page").click),
            "sort": (0, page.get_by_label("Order").select_option, "name"),
            "search": (999, page.get_by_label("Name has").fill, "s/999"),
            "clear_search": (0, page.get_by_label("Name has").fill, ""),
            "sort_back": (7, page.get_by_label("Order").select_option, "strangest"),
        }
        figures = {"first_opening": seconds(partial(until, 7, page.goto, f"{server.url}/#jobs/{job}"))}
        rounds = [{name: seconds(partial(until, *step)) for name, step in steps.items()} for _ in range(5)]
        figures |= {name: statistics.median(each[name] for each in rounds) for name in steps}
        figures["later_opening"] = seconds(partial(until, 7, page.reload))
        expect(page.locator("tbody tr")).to_have_count(50)
    bench.finish({"results": count, "seconds": figures})


if __name__ == "__main__":
    main()
