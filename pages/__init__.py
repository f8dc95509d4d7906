"""The dashboard's pages.

Until a server's first visit has called st.navigation, Streamlit runs a linked page's file instead of
app.py. So each page, when run as a script, hands over to the same navigation.
"""
