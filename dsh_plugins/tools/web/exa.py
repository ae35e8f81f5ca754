"""Web search by Exa."""

from dsh_hookspecs.checks import HttpUrl, KeyName
from dsh_hookspecs.models import Credentials
from dsh_hookspecs.search import Findings
from dsh_plugins.kit import Context, Service, inject, plugin


@plugin
class ExaSearch(Service):
    name = "web_search"
    ctx: Context = inject()
    credentials: Credentials = inject()
    base_url: HttpUrl = "https://api.exa.ai"
    api_key_env: KeyName = "EXA_API_KEY"

    async def search(self, query: str, limit: int) -> Findings:
        from dsh_plugins.tools.web import engines

        return await engines.exa(self.ctx, query, limit, self.base_url, self.api_key_env)
