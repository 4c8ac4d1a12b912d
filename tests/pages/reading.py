from html.parser import HTMLParser


class Page(HTMLParser):
    """A page's tags, attribute names and pieces of text, in order."""

    def __init__(self, html):
        super().__init__()
        self.tags = []
        self.attributes = set()
        self.texts = []
        self.feed(html)

    def after(self, text):
        return self.texts[self.texts.index(text) + 1 :]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        if data.strip() and self.lasttag != "style":
            self.texts.append(data.strip())
