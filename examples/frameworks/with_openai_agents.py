"""An OpenAI Agents SDK tool behind the gate. A refusal goes back to the model as its result."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from incident import ATTEMPTS, Incident

from cowitness.ledger import ActionRefused

set_tracing_disabled(True)
incident = Incident()


def tell_the_model(context, error: Exception) -> str:
    if isinstance(error, ActionRefused):
        return f"Refused ({error.code}): {error}"
    raise error


@function_tool(failure_error_function=tell_the_model)
@incident.ledger.gated(lambda event: event, policy="rollbacks", by="deployer")
async def rollback(event: str, version: str) -> str:
    """Roll the service back to a release."""
    return incident.deploy(version)


calls = [[function_call("rollback", each, call_id=str(n))] for n, each in enumerate(ATTEMPTS)]
model = ScriptedModel([*calls, [assistant_message("Rolled back.")]])
agent = Agent(name="deployer", model=model, tools=[rollback])

for item in Runner.run_sync(agent, "Checkout is down.").new_items:
    if item.type == "tool_call_output_item":
        print(" ", item.output)
print("Deploys:", incident.deploys())
