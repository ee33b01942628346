"""A browser's tab, as wide as a phone and with a touch screen."""

from contextlib import contextmanager

# Text with less contrast than 4.5:1 to what is painted behind it.
_FAINT = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const luminance = colours => {
        for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(
            c => c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = e => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
    return [...document.querySelectorAll("body *")].filter(e => {
        const hasText = [...e.childNodes].some(n => n.nodeType === 3 && n.data.trim());
        if (!hasText || !e.checkVisibility()) return false;
        const ink = getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"];
        const ratio = luminance([...behind(e), ink]) / luminance(behind(e));
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map(e => "faint: " + e.outerHTML);
}"""
_SMALL_OR_OUTSIDE = """() => {
    const all = selector => [...document.querySelectorAll(selector)].filter(e => e.checkVisibility());
    const box = e => e.getBoundingClientRect();
    const small = all("a[href], button, input, select, summary")
        .filter(e => Math.min(box(e).width, box(e).height) < 43.9);
    const outside = all("figure text").filter(e => box(e).width && (
        box(e).left < box(e.closest("figure")).left || box(e).right > box(e.closest("figure")).right));
    return [...small.map(e => "small: " + e.outerHTML), ...outside.map(e => "outside: " + e.outerHTML)];
}"""  # noqa: E501


@contextmanager
def open_tab(chromium, **options):
    """`requested` lists every address that it asked for, and `errors` the console's."""
    size = {"width": 390, "height": 800}
    with chromium.new_context(viewport=size, has_touch=True, **options) as context:
        page = context.new_page()
        page.requested, page.errors = [], []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
        page.on("pageerror", lambda error: page.errors.append(error.message))

        def go(role, name):
            with page.expect_navigation():
                page.get_by_role(role, name=name).first.click()

        def fits():
            """Whether it needs no sideways scrolling, on a desktop and on a small phone."""
            for width in (1280, 360):
                page.set_viewport_size({"width": width, "height": 800})
                if page.evaluate("document.documentElement.scrollWidth") > width:
                    return False
            return True

        def flaws():
            """Faint text in either scheme, targets under 44 px, and labels outside their card."""
            found = page.evaluate(_SMALL_OR_OUTSIDE)
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                found += page.evaluate(_FAINT)
            return found

        page.press_button = lambda name: go("button", name)
        page.follow = lambda name: go("link", name)
        page.fits, page.flaws = fits, flaws
        yield page
