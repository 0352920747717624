"""Two people approve one LangGraph interrupt at once. A plain tool runs twice, a gated one once."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from incident import Incident
from langchain_core.language_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from langsmith import configure

from cowitness.ledger import ActionRefused

configure(enabled=False)  # no tracing


def approve_twice(tool) -> None:
    call = {"name": "rollback", "args": {"event": "inc-1", "version": "v41"}, "id": "call-1"}
    model = FakeMessagesListChatModel(responses=[AIMessage("", tool_calls=[call])])
    overlap = Barrier(2)

    def plan(state: MessagesState):
        return {"messages": [model.invoke(state["messages"])]}

    def approval(state: MessagesState):
        interrupt("Roll back?")
        overlap.wait(60)  # makes certain what a double click leaves to chance

    def tell_the_model(refusal: ActionRefused) -> str:
        return f"Refused ({refusal.code}): {refusal}"

    tools = ToolNode([tool], handle_tool_errors=tell_the_model)
    builder = StateGraph(MessagesState).add_sequence([plan, approval, ("tools", tools)])
    graph = builder.add_edge(START, "plan").compile(checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "inc-1"}}
    graph.invoke({"messages": [("user", "Checkout is down.")]}, thread)
    with ThreadPoolExecutor() as pool:
        for state in pool.map(graph.invoke, [Command(resume=True)] * 2, [thread] * 2):
            print(" ", state["messages"][-1].content)


def play(*, gated: bool) -> list[str]:
    incident = Incident()
    gate = incident.ledger.gated(lambda event: event, policy="rollbacks", by="deployer")

    def rollback(event: str, version: str) -> str:
        """Roll the service back to a release."""
        return incident.deploy(version)

    approve_twice(gate(rollback) if gated else rollback)
    return incident.deploys()


print("Deploys without the gate:", play(gated=False))
print("Deploys:", play(gated=True))
