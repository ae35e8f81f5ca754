"""Web search by DeepSeek, with the address and the key of that provider."""

from dsh_hookspecs.models import Credentials, Llm
from dsh_hookspecs.search import Findings
from dsh_plugins.kit import Context, Service, inject, plugin


@plugin
class DeepSeekSearch(Service):
    name = "web_search"
    model = "deepseek/deepseek-flash"
    ctx: Context = inject()
    llm: Llm = inject()
    credentials: Credentials = inject()

    async def search(self, query: str, limit: int) -> Findings:
        from dsh_plugins.tools.web import engines

        return await engines.deepseek(self.ctx, query, self.model.partition("/")[2])
