"""The tables and figures of Ke, Montiel Olea and Nesbit (2021), made with topicbounds."""
