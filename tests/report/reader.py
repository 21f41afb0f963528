import re

from judgelib.report.page import report_body
from judgelib.report.published import PublishedFiles, ReadCache
from judgelib.store.bucket import Bucket


class Reader:
    """Remembers what it has read, as a server does."""

    def __init__(self, project):
        self.project, self.cache = project, ReadCache()

    def alerts(self):
        """The kinds of the current ones, and of the superseded."""
        config = self.project.config
        published = PublishedFiles(Bucket(config.store), self.cache)
        self.page = str(report_body(config, published, None, None).html)
        parts = self.page.partition('class="superseded"')[::2]
        return [sorted(re.findall(r'class="tag">(\w+)', part)) for part in parts]
