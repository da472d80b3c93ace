"""The live page. The first line costs little and always runs; the second only for a viewer.

engine's events -> recorder: tracks, seats, traces, timeline
                   recorder -> parts -> live -> routes -> static/
"""
